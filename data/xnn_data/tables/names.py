"""Every rule that recognises a column by its name."""

import re

# A column with one of these names is the target, unless another is asked for.
TARGET_NAMES = ("label", "target", "class", "labels")
# A target of whole numbers under one of these names holds classes, however many there are.
CLASS_NAMES = ("label", "class")

# These patterns match a whole name as it is written.
_IDENTIFIER = re.compile(r"(?i:|index|unnamed: 0|row ?(no|num|number)?|(.*[ _.])?id)|.*[a-z]I[dD]")
_COUNTER = re.compile(
    r"(?i:#|idx|obs|instant|rownames"
    r"|(row|s|sl|sr|serial|record|case|line)?[ _.]*(no|nr|num|number)\.?)"
)
_CODE = re.compile(
    r"(?i:(.*[ _.-])?(zip|(zip|post|postal)[ _-]?code|plz|fips|sku|id|(?<!of.)code))"
    r"|.*[a-z](I[dD]|(?<!Of)Code|Zip)"
)
_PERSON = (
    "(subject|subj|patient|participant|respondent|person|individual|customer|client|user|member"
    "|employee|student|pupil|player|speaker|writer|donor|animal|household|account)"
)
_UNNAMED = re.compile(r"(?i)(column|col|field|var|v|x|c|f)?[ _.]?\d+")
_SUBJECT = re.compile(
    rf"(id[ _.-]*)?{_PERSON}"
    rf"|(.*[ _.-])?{_PERSON}[ _.-]*(#|u?u?id|no\.?|nr|num|number|name|code|key)",
    re.IGNORECASE,
)

# These patterns are searched for in a name's words.
_REFERENCE = re.compile(r"\b(no|nr|num|number|ref|code|id)$")
_DURATION = re.compile(r"\b(duration|elapsed|lap|pace|length|runtime|taken|spent)\b")
_DATE = re.compile(
    r"(?<!\bto )\b(date|datum|fecha|datetime|timestamp)\b|^(date|dte|day$)|(?<![pi])(?<!man)\Bdate$"
)
_TIME = re.compile(r"\b(day|dt|time|ymd|yyyymmdd|dob|birthday|born|on|at)$")
_STAMP = re.compile(r"\b(ts|epoch|unix|unixtime|utc|created|updated|modified|period|ym|yyyymm)\b")
_QUANTITY = re.compile(r"\b(per|total|sum|amount|price|sales|revenue|cost|count|bytes|cpu)\b")
_PERIOD = re.compile(r"(?:\b|year)(quarter|month|week)(?: ?(?:id|no|num|number|code|key))?$")
_ORIGIN = re.compile(r"built|build|constr|model|made|manufact|found|establ|renov|remod|graduat")
_STEP = re.compile(
    r"^(t|time|step|period|day|week|month|tick|epoch)( (no|num|number|index|idx|id))?$"
)
_PERIODS = {
    "quarter": re.compile(r"\b(quarter|qtr|quartal|trimestre)\b|^q$"),
    "month": re.compile(r"\b(month|mo|mon|mnth|monat|mois|mes|maand)\b"),
    "week": re.compile(r"\b(week|wk|woche|kw|semaine|semana)\b"),
    "day": re.compile(r"^(day|tag|jour|dia|dag)( of month)?$|\bday$"),
}
_BIRTH = re.compile(r"\b(d ?o ?b|born)\b|birth|geburt|naissance|nacimiento")


def name_words(name: str) -> str:
    """A column's name as plain words: "sold at" for soldAt or SOLD_AT."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).casefold()


def is_identifier_name(name: str) -> bool:
    """Whether `name` is like id, order_id or index, or is empty."""
    return bool(_IDENTIFIER.fullmatch(name))


def is_counter_name(name: str) -> bool:
    """Whether a column of row numbers could have this `name`, such as id, # or Sr. No."""
    return is_identifier_name(name) or bool(_COUNTER.fullmatch(name))


def is_code_name(name: str) -> bool:
    """Whether `name`, like zip or storeCode, says that the column's numbers name things."""
    return bool(_CODE.fullmatch(name))


def is_reference_name(name: str) -> bool:
    """Whether `name` is a code's, or is like InvoiceNo or order_ref."""
    return is_code_name(name) or bool(_REFERENCE.search(name_words(name)))


def is_subject_name(name: str) -> bool:
    """Whether `name`, like patient or customer_id, is that of someone who may have many rows."""
    return bool(_SUBJECT.fullmatch(name))


def is_duration_name(name: str) -> bool:
    return bool(_DURATION.search(name_words(name)))


def is_date_name(name: str) -> bool:
    """Whether `name` says "date", as "update", "candidate" and "sales to date" do not."""
    return bool(_DATE.search(name_words(name)))


def is_time_name(name: str) -> bool:
    """Whether `name` says "date", or suggests one as sold_at and birthday do."""
    words = name_words(name)
    return bool(_DATE.search(words) or _TIME.search(words))


def is_moment_name(name: str) -> bool:
    """Whether a large number under this `name`, such as ts or created_utc, may be a time."""
    words = name_words(name)
    is_quantity = is_duration_name(name) or bool(_QUANTITY.search(words))
    is_time = is_time_name(name) or bool(_STAMP.search(words)) or "time" in words.split()
    return is_date_name(name) or (is_time and not is_quantity)


def period_in_name(name: str) -> str | None:
    """The "quarter", "month" or "week" in a `name` like fiscal_week, but not "rent per month"."""
    words = name_words(name)
    return match[1] if (match := _PERIOD.search(words)) and not _QUANTITY.search(words) else None


def is_birth_name(name: str) -> bool:
    return bool(_BIRTH.search(name_words(name)))


def is_origin_name(name: str) -> bool:
    """Whether a year under this `name` is that in which a thing was made, or someone born."""
    return is_birth_name(name) or bool(_ORIGIN.search(name_words(name)))


def is_step_name(name: str) -> bool:
    """Whether `name`, like day or step, suits a number that counts the time."""
    return bool(_STEP.search(name_words(name)))


def is_unnamed(name: str) -> bool:
    """Whether `name`, like V3, says nothing about its column."""
    return bool(_UNNAMED.fullmatch(name))


def period_named(name: str) -> str | None:
    """The part of a year that `name` speaks of: a quarter, a month, a week or a day."""
    words = name_words(name)
    return next((one for one in reversed(_PERIODS) if _PERIODS[one].search(words)), None)
