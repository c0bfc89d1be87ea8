"""Other libraries' memories, and users' middleware, measured as they are. Their output is never mended."""

PEERS = {
    "lc-trim": "memtrial.replay.peers.current:Trim",
    "lc-summarization": "memtrial.replay.peers.current:summarization",
    "lc-context-editing": "memtrial.replay.peers.current:context_editing",
    "agents-trimmer": "memtrial.replay.peers.agents_sdk:Trimmer",
    "langmem": "memtrial.replay.peers.current:LangMem",
    "lc-window": "memtrial.replay.peers.classic:window",
    "lc-token-buffer": "memtrial.replay.peers.classic:token_buffer",
    "lc-summary-buffer": "memtrial.replay.peers.classic:summary_buffer",
    "lc-vector": "memtrial.replay.peers.classic:vector",
}
OUTSIDE_PEERS = {
    "mem0": "memtrial.replay.peers.mem0_memory:Mem0",
    "mempalace": "memtrial.replay.peers.mempalace_memory:MemPalace",
    "llamaindex": "memtrial.replay.peers.llamaindex_memory:LlamaIndex",
    "deepagents": "memtrial.replay.peers.deepagents_summary:summarization",
    "litellm-clear": "memtrial.replay.peers.gateways:ClearToolUses",
    "headroom": "memtrial.replay.peers.gateways:Headroom",
    "distil": "memtrial.replay.peers.gateways:Distil",
    "pydantic-clear": "memtrial.replay.peers.pydantic_harness:ClearToolResults",
    "pydantic-dedupe": "memtrial.replay.peers.pydantic_harness:DeduplicateFileReads",
}
"""Those that `make peers` installs."""
