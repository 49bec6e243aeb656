"""Tags as users type them: `build=1.2`, or `build=` to remove one."""

from collections.abc import Iterable, Mapping

from tryll_protocol.errors import TryllError

MAX_TAGS = 64
MAX_KEY = 64
MAX_VALUE = 1024


def parse_tags(pairs: Iterable[str]) -> dict[str, str]:
    tags = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise TryllError(f"{pair[:MAX_KEY]!r} is no tag; write KEY=VALUE, such as build=1.2")
        tags[key.strip()] = value.strip()
    check_tags(tags)
    return tags


def check_tags(tags: Mapping[str, str]) -> None:
    if len(tags) > MAX_TAGS:
        raise TryllError(f"there are more than {MAX_TAGS} tags; give fewer")
    for key, value in tags.items():
        if not 0 < len(key) <= MAX_KEY or key != key.strip() or "=" in key or not key.isprintable():
            raise TryllError(
                f"{key[:MAX_KEY]!r} is no tag's key; give it 1 to {MAX_KEY} printable characters,"
                " with no `=` and no space at either end"
            )
        if len(value) > MAX_VALUE:
            raise TryllError(f"the tag {key!r} is over {MAX_VALUE:,} characters; shorten it")
