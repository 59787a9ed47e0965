"""The usual names of columns, as patterns on `plain` names."""

import re
import unicodedata
from functools import lru_cache

_PLACE = (
    "site|sensor|station|location|loc|cell|zone|node|detector|counter|counting point|count point|meter|device"
    "|base station|bs|bts|e? ?node ?b|g ?node ?b|enb|gnb|tower|antenna|sector|square|grid|link|segment|stop"
    "|camera|place|store|series|item|unique|standort|zahlstelle|messstelle|capteur|compteur|estacion|istasyon"
)
_KEY = "id|ids|code|no|nr|num|number|key|ref|identifier"
_AREA = "district|region|area|borough|city|county|state|country|ward|cluster|group|zip|postcode|road|street"
_OF = f"(?:(?:{_PLACE}|gps|geo|wgs ?84|centroid|cent(?:er|re)|pos|position|coord) )?"
_DEGREES = "(?: (?:deg|degrees|decimal|dd|n|e|wgs ?84))*"

SITE = f"(?:(?:{_PLACE}) ?)+(?:{_KEY}|name|label)?|(?:{_KEY}) (?:{_PLACE})"
KEY = f"(?:.+ )?(?:{_KEY})|(?:{_PLACE})(?:{_KEY})"
CODE = f"(?:.+ |{_PLACE})?(?:id|ids|code|key|identifier)"
SURELY_SITE = "site|sensor|location|detector|cell"
AREA = f"(?:{_AREA})(?: ?(?:{_KEY}|name))?|name"
VARIABLE = "(?:variable|metric|measure|kpi|parameter|indicator)(?: name)?|direction"
TIME = (
    "(?:(?:local|utc|gmt|unix|start) ?)?(?:time|date|date ?time|time ?stamp|stamp|ds|ts|dt|t|epoch|unix"
    "|period|when|datum|zeit|zeitstempel|fecha|tarih|zaman|utc)(?: (?:local|utc|gmt|s|ms|us|ns|start))?"
)
TIME_WORD = ".*(?:time|date|stamp|epoch|period|interval).*|(?:.+ )?(?:start|from|begin|at|ts)(?: .+)?"
LATE_TIME = "(?:.+ )?(?:end|to|until|stop|updated?|modified|inserted|loaded|exported|installed)(?: .+)?"
UTC = "(?:.+ )?(?:utc|gmt)(?: [a-z]+)*"
CALENDAR = {
    "year": "year|yr|yyyy|jahr|annee|ano|yil",
    "month": "month|mo|mm|monat|mois|mes|ay",
    "day": "day|dd|mdate|day of month|tag|jour|dia|gun",
    "hour": "(?:start |local )?(?:hour|hr|hh|stunde|heure|hora|ora|saat|uur)"
    "(?: ?(?:of ?)?(?:the )?day| ending| beginning| local| utc)?",
    "minute": "minute|min",
    "other": "week|week ?day|day ?of ?week|dow|day of year|quarter|utc offset|offset|time ?zone|tz",
}
POSITION = {
    "latitude": f"{_OF}(?:latitude|lat|breitengrad|breite|latitud|enlem){_DEGREES}",
    "longitude": f"{_OF}(?:longitude|lon|lng|long|langengrad|longitud|boylam){_DEGREES}",
    "x": "(?:(?:utm|pos|coord) )?(?:x|easting)(?: ?(?:coord|coordinate|pos|m|km))?",
    "y": "(?:(?:utm|pos|coord) )?(?:y|northing)(?: ?(?:coord|coordinate|pos|m|km))?",
}
ATTRIBUTE = "capacity|elevation|altitude"
REMARK = "notes?|comments?|remarks?|description|status|flag|quality|units?|source"
ROW_NUMBER = "|unnamed \\d+|index|idx|level \\d|row(?: ?(?:id|no|number))?|id|no|nr|object ?id|record ?id"
TOTAL = "(?:grand |sub ?)?totals?|all(?: sites)?|sum|summe|gesamt|totale|totaal|toplam"
USUAL = "|".join([SITE, "id", AREA, TIME, *CALENDAR.values(), *POSITION.values(), "capacity|value|count"])


@lru_cache(maxsize=2**16)
def plain(name: str) -> str:
    """`name` as lower-case words without accents: 'SensorID' and 'sensor_id' are both 'sensor id'."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.replace("\N{LATIN SMALL LETTER DOTLESS I}", "i"))
    letters = "".join(c for c in unicodedata.normalize("NFKD", spaced) if not unicodedata.combining(c))
    return " ".join(re.findall(r"[^\W_]+", letters.casefold()))


def is_named(name: str, pattern: str) -> bool:
    return re.fullmatch(pattern, plain(name)) is not None
