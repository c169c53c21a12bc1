"""Whether a cell that has been through a spreadsheet is clearly another value than was written."""

import re

_NUMBER = re.compile(r"(-?\d*(?:\.(\d*))?)(?:e([-+]?\d{1,3}))?(%?)")
_ISO_DATE = re.compile(r"\d\d(\d\d)-(\d\d)-(\d\d)(?!\d)")
_PART = r"(\d{1,4}|[a-z]{3})"
_DATE = re.compile(rf"(?=.*\d){_PART}([-/.:] ?{_PART}){{1,2}}([ t][\d:.]+( [ap]m)?)?")
_TRUTHS = {"true": "1", "false": "0"}
_DIGITS_KEPT = 1e-14
_TEXT_KEPT = 250


def differs(written: str, saved: str) -> bool:
    """Numbers are rounded, dates reordered, accents garbled, and some text is taken for a date."""
    written, saved = (text.strip().lstrip("'").casefold() for text in (written, saved))
    written, saved = _TRUTHS.get(written, written), _TRUTHS.get(saved, saved)
    if not written or not saved or saved.startswith("#") or _letters(written) == _letters(saved):
        return False
    if date := _ISO_DATE.match(written):
        parts = [int(part[-2:]) for part in re.findall(r"\d+", saved)[:3]]
        is_in_digits = re.match(r"\d+[-/.]\d+[-/.]\d", saved)
        return bool(is_in_digits) and sorted(parts) != sorted(map(int, date.groups()))
    if number := _number(written):
        bare = re.sub(r"[\s'’$€£¥]", "", saved.replace("−", "-"))
        spellings = bare.replace(",", ""), bare.replace(".", "").replace(",", ".")
        gaps = [abs(read[0] - number[0]) - read[1] for read in map(_number, spellings) if read]
        is_date = saved.count(".") == 2 and _DATE.fullmatch(saved)
        return bool(gaps) and not is_date and min(gaps) > _DIGITS_KEPT * abs(number[0])
    return not (re.search(r"\d", written) and _DATE.fullmatch(saved))


def _letters(text: str) -> str:
    return re.sub(r"[^a-z0-9]", "", text).lstrip("0")[:_TEXT_KEPT]


def _number(text: str) -> tuple[float, float] | None:
    """Its value, and how far rounding to its last digit may have moved it."""
    match = _NUMBER.fullmatch(text.removeprefix("+"))
    if not match or not match[1].strip("-."):
        return None
    power = int(match[3] or 0) - 2 * bool(match[4])
    return float(f"{match[1]}e{power}"), float(f"0.5e{power - len(match[2] or '')}")
