"""Text that the model saw, but that a log writes beside a message's content."""

from memtrial.logs.shapes.blocks import Raw, text


def with_text(content: object, message: Raw) -> object:
    """The content after its pasted attachments, or in its absence the audio's transcript."""
    if not content and isinstance(message.get("text"), str) and "content" in message:
        content = message["text"] or content
    if not content and isinstance(audio := message.get("audio"), dict):
        content = audio.get("transcript") or [{"type": "audio"}]
    attachments = message.get("attachments")
    files = [file for file in attachments if isinstance(file, dict)] if isinstance(attachments, list) else []
    if not (pasted := [text(file["extracted_content"]) for file in files if file.get("extracted_content")]):
        return content
    return [*pasted, *(content if isinstance(content, list) else [content])]
