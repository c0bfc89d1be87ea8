"""What a message's wording shows: its intent, and what it is about."""

import re

from memtrial.strategies.text.caching import remembered
from memtrial.strategies.text.words import fold, terms

_CUES = {
    "remember": (
        r"(?<!you )(?<!i )remember|don['’]t forget|do not forget|keep in mind|bear in mind|make a note|note that"
        r"|from now on|for future reference|for the record",
        "记住|请记得|记一下|记下|别忘|不要忘|备注|以后都|今后",
    ),
    "configuration": (
        r"(?:set|change[ds]?|switch(?:ed)?|update[ds]?)\b.{0,60}\bto|configur\w+|settings?|(?:en|dis)abled?"
        r"|turn(?:ed)? (?:on|off)",
        "设置|设为|配置|改成|改为|换成|修改|更改|启用|禁用|开启|关闭",
    ),
    "error": (
        r"\w*errors?|fail(?:s|ed|ure)?|\w*exception|crash(?:es|ed)?|timed out|broken"
        r"|(?:not|isn['’]t) working|(?:does not|doesn['’]t) work",
        "错误|报错|失败|异常|故障|崩溃|超时|坏了",
    ),
    "correction": (r"actually|correction|i meant|instead|my mistake|no longer", "更正|说错|弄错|其实是|不再"),
    "preference": (r"i (?:prefer|always|never)|my favou?rite|allerg\w+", "我喜欢|我不喜欢|我习惯|偏好|过敏"),
    "complaint": (r"complain\w*|unacceptable|disappointed|escalate", "投诉|不满意|失望"),
    "payment": (r"pay\w*|paid|bill\w*|invoices?|charged?|prices?|costs?|fees?", "付款|支付|账单|发票|价格|费用|多少钱"),
    "refund": (r"refund\w*|money back|cancel\w*", "退款|退货|退钱|取消"),
    "delivery": (r"deliver\w*|shipp\w+|shipments?|parcels?|packages?|tracking", "快递|物流|配送|发货|包裹"),
    "booking": (r"book(?:ed|ing)?|reserv\w+|appointments?|tickets?", "预订|预约|订票|门票"),
    "account": (r"accounts?|passwords?|log ?in|sign ?in|subscriptions?", "账户|账号|密码|登录|订阅"),
    "contact": (r"address|phone|e-?mail", "地址|电话|邮箱|手机号"),
}
_PATTERNS = {
    intent: re.compile(rf"\b(?:{english})\b|{chinese}", re.ASCII) for intent, (english, chinese) in _CUES.items()
}
INTENTS = tuple(_CUES)
IMPORTANT = ("remember", "configuration", "error", "correction", "preference", "complaint")
"""Intents that matter long after their turn, the weightiest first."""
_QUESTION = re.compile(r"[?؟՞፧¿]|[吗呢か까](?:\W|$)")
_FILLER = frozenset(
    terms(
        "what when where which who whom whose why how do does did done has have had having was were been being am can "
        "could would should shall may might must me my mine we us our you your he him his she her its them those from "
        "about so than too very just also any some all more other another else here now yes yeah yep no nope ok okay "
        "sure please thanks thank hi hello bye goodbye good great fine nice right correct perfect sounds well like "
        "want need get go let know tell help much many up out one ll ve re don didn doesn anything something "
        "什么 怎么 哪里 哪个 多少 一下 一个 可以 好的 谢谢 你好 您好 请问 我想 我的 帮我 是的 没有 这个 那个 再见"
    )
)


@remembered
def intents(text: str) -> frozenset[str]:
    folded = fold(text)
    return frozenset(intent for intent, pattern in _PATTERNS.items() if pattern.search(folded))


def shows(text: str, *wanted: str) -> bool:
    """Whether it has one of these intents."""
    folded = fold(text)
    return any(_PATTERNS[intent].search(folded) for intent in wanted)


def importance(found: frozenset[str]) -> int:
    """0 without an important intent; higher for a weightier one."""
    return max((len(IMPORTANT) - rank for rank, intent in enumerate(IMPORTANT) if intent in found), default=0)


@remembered
def asks(text: str) -> bool:
    return bool(_QUESTION.search(fold(text)))


@remembered
def subject_terms(text: str) -> frozenset[str]:
    """The search terms that say what a message is about: no question words, pronouns or pleasantries."""
    return frozenset(terms(text)) - _FILLER
