"""Posts for the webhooks of Slack, Discord and Teams."""

import html
import re

from monitor.config.report import ChatFormat

# Slack splits a message at 4,000 characters, and Discord refuses one of over 2,000. Teams allows
# 28 KB, of which each line's JSON takes some.
_MOST_CHARACTERS: dict[ChatFormat, int] = {"slack": 3500, "discord": 1900, "teams": 4000}
_NO_LINK_PREVIEWS = 4


def chat_post(
    kind: ChatFormat, title: str, blocks: list[str], link: str, *, button: str, more: str
) -> dict[str, object]:
    """Makes the body of a post, in which the text of `blocks` is no markup and rings nobody.

    `title` is not escaped. `button` names the link in Teams. `more` counts the blocks left out.
    """
    room = _MOST_CHARACTERS[kind] - len(link)
    if kind == "teams":
        return _card(title, _within(room, blocks, more), link, button)
    escape = _for_discord if kind == "discord" else _for_slack
    kept = _within(room, [escape(block) for block in blocks], more)
    text = "\n\n".join(filter(None, [title, *kept, link]))
    if kind == "discord":
        return {"content": text, "allowed_mentions": {"parse": []}, "flags": _NO_LINK_PREVIEWS}
    return {"text": text, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}


def _within(room: int, blocks: list[str], more: str) -> list[str]:
    """Keeps the blocks that fit, and at least the start of the first."""
    first, *rest = blocks
    room -= len(first) + len(more.format("000"))
    kept = [first if room >= 0 else f"{first[:room]}…"]
    for block in rest:
        room -= len(block) + 2
        if room < 0:
            return [*kept, more.format(len(blocks) - len(kept))]
        kept.append(block)
    return kept


def _for_slack(text: str) -> str:
    """Escapes text. Slack rings everyone at <!channel>, and Mattermost at a plain @channel."""
    return html.escape(text, quote=False).replace("@", "@\N{ZERO WIDTH SPACE}")


def _for_discord(text: str) -> str:
    return re.sub(r"([\\*_~`|<>\[\]#])", r"\\\1", text)


def _card(title: str, blocks: list[str], link: str, button: str) -> dict[str, object]:
    """Makes an Adaptive Card. Of its kinds of text, only a TextRun is not read as Markdown."""
    lines = [
        {
            "type": "RichTextBlock",
            "spacing": "Small" if i else "Large",
            "inlines": [{"type": "TextRun", "text": line, "weight": "Default" if i else "Bolder"}],
        }
        for block in blocks
        for i, line in enumerate(block.splitlines())
    ]
    card = {
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.4",
        "body": [{"type": "TextBlock", "text": title, "size": "Large", "wrap": True}, *lines],
        "actions": [{"type": "Action.OpenUrl", "title": button, "url": link}] if link else [],
    }
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": None}
    return {"type": "message", "attachments": [attachment | {"content": card}]}
