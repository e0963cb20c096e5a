"""Classification of ROIs by name (tumour or not, and body part), and comparison and formatting of names."""

import re
import unicodedata
from collections.abc import Iterable

from reliomics.core.text import format_truncated_list
from reliomics.imaging import roi_vocabulary as vocabulary
from reliomics.imaging.redaction import remove_accents

_MAX_LISTED_NAMES = 40


def _make_word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_TUMOUR_PATTERN = re.compile(
    r"gtv\w*|\w*tumou?r(s|e|i|es|en|al)?|\w*lesion(s|e|i|es|en)?|\w*nodul(e|es|o|i)|mets?|\w*metasta\w+|\w*neoplas\w+"
    r"|\w*cancer|\w*([ck]ar[cz]inom|sarcom|blastom)a?|hcc|rcc|gbm"
    rf"|(gli|meningi|lymph|melan|schwann|aden|thym|mesotheli|astrocyt|hepat)oma?|{vocabulary.TUMOUR_WORDS.pattern}"
)
_TUMOUR_SUBSTRING_PATTERN = re.compile("肿瘤|腫瘍|腫瘤|结节|結節|病灶|病変|종양|결절|опухол")

# Volumes that are derived from a tumour's outline or surround it, and auxiliary planning structures.
_DERIVED_VOLUME_PATTERN = re.compile(
    r"[a-z]?(ptv|ctv|itv)\w*|[ip]gtv\w*|gtv(ring|exp|margin|o?edema)\w*|prv|rings?|shell|rim|margins?|exp|expan\w+"
    r"|o?edema|o?edem|odem|peri|peritumou?r\w*|perilesion\w*|penumbra|bed|tumou?r(bed|bett)|cavity|avoid\w*|opt|opti"
    r"|minus|\w+minus\w*|sub|less|excl\w*|without|wo|not|no|nontumou?r\w*|outside|ohne|sans|normal|healthy|background"
    r"|iso|isocent(er|re)|isodose|dose|markers?|fiducials?|clips?|bolus|couch|table|artifacts?|artefacts?|box|bbox"
)
_TUMOUR_EXCLUSION_PATTERN = re.compile(
    r"\+\s*\d|gtv.*\d\s*[mc]m(?![a-z])|w/o|(?<![a-z])non[\W_]*(tumou?r|lesion|gtv|cancer)"
    r"|primary[\W_]*bronch(us|i)\b|(muscle|fat|lean|body|of)[\W_]*mass"
)
_DERIVED_FALSE_POSITIVE_PATTERN = re.compile(r"no\W*\d|sub[\W_]*(solid|pleural|carinal)|(oral|nasal)[\W_]*cavity")
_LYMPH_NODE_PATTERN = re.compile(r"gtv(n|nd|ln|lk|nodes?|nodal)|nodes?|nodal|lns?|lk|lymph|lymphnodes?|\w*adenopathy")

# Keywords by DICOM body part. The first match wins, and the lung is last, so that "liver metastasis of lung cancer"
# maps to the liver.
_BODY_PART_WORDS = {
    "LIVER": _make_word_set("liver hepatic leber foie hcc"),
    "KIDNEY": _make_word_set("kidney kidneys renal niere rcc"),
    "BRAIN": _make_word_set("brain cerebral hirn gbm glioma glioblastoma meningioma"),
    "BREAST": _make_word_set("breast breasts mamma"),
    "ESOPHAGUS": _make_word_set("esophagus oesophagus esophageal oesophageal"),
    "BONE": _make_word_set("bone bones rib ribs spine vertebra vertebrae sternum femur"),
    "MEDIASTINUM": _make_word_set("mediastinum mediastinal thymus thymoma"),
    "CHESTWALL": _make_word_set("chestwall wall"),
    "PLEURA": _make_word_set("pleura mesothelioma"),
    **{
        organ.upper(): _make_word_set(organ)
        for organ in _make_word_set("adrenal pancreas prostate rectum bladder thyroid stomach")
    },
    "LUNG": _make_word_set("lung lungs lunge lungen poumon poumons pulmon pulmonary rul rml rll lul lll"),
}
_LOBE_WORDS = _make_word_set("rul rml rll lul lll")
_WHOLE_ORGAN_WORDS = _make_word_set("lungs lungen poumons kidneys total both whole combined")
_ORGAN_WORDS = frozenset().union(*_BODY_PART_WORDS.values()) | _make_word_set(
    "body external skin patient heart cord spinalcord spinal canal brainstem trachea bronchus bronchi airway airways "
    "carina aorta artery vein vessel vessels spleen bowel colon duodenum parotid mandible larynx pharynx eye lens "
    "optic chiasm cochlea plexus muscle fat lobe totallung wholelung leftlung rightlung gallbladder uterus"
)


def _prepare_for_matching(name: str) -> str:
    """Remove accents, insert a space at each CamelCase boundary, and case-fold."""
    boundary = r"(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z])(?<!GT)(?=[A-Z][a-z]{3})"
    return remove_accents(re.sub(boundary, " ", remove_accents(name)).casefold())


def _split_words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", text)


def is_tumour_name(name: str) -> bool | None:
    """Return True for a tumour's name, False for an organ's or a derived volume's, and None if it is undetermined."""
    text = _prepare_for_matching(name)
    words = _split_words(text)
    if any(map(_DERIVED_VOLUME_PATTERN.fullmatch, _split_words(_DERIVED_FALSE_POSITIVE_PATTERN.sub(" ", text)))):
        return False
    tumour_words = list(filter(_TUMOUR_PATTERN.fullmatch, words)) or _TUMOUR_SUBSTRING_PATTERN.findall(name)
    if not tumour_words:
        return False if _ORGAN_WORDS.intersection(words) else None
    return not (_TUMOUR_EXCLUSION_PATTERN.search(text) or _is_subtracted(text, tumour_words[0]))


def _is_subtracted(text: str, tumour_word: str) -> bool:
    """Detect a Boolean subtraction such as "Lung-GTV". "Lung-nodule" and "RUL-GTV" only give the tumour's location."""
    prefix = text.partition(tumour_word)[0]
    words = set(_split_words(prefix))
    if not words & (_ORGAN_WORDS - _LOBE_WORDS - {"lobe"}):
        return False
    ends_with_minus = prefix.rstrip(" _").endswith(("-", "\N{EN DASH}", "\N{MINUS SIGN}", "\\"))
    is_whole_organ = bool(words & _WHOLE_ORGAN_WORDS)
    if tumour_word.startswith("gtv"):
        return ends_with_minus or is_whole_organ
    return ends_with_minus and is_whole_organ


def infer_body_part(name: str) -> str:
    """Return the BodyPartExamined term or "LYMPH NODE" that an ROI name implies, or "" if it implies none."""
    text = _prepare_for_matching(name)
    words = _split_words(text)
    if any(_LYMPH_NODE_PATTERN.fullmatch(word) for word in words) or re.search(r"gtv[\W_]*n(?![a-z])", text):
        return "LYMPH NODE"
    return next((body_part for body_part, keywords in _BODY_PART_WORDS.items() if keywords.intersection(words)), "")


def find_exclusion(description: str, anatomy: str | None) -> str | None:
    """Return what an ROI's name or code meaning describes, such as "a metastasis", if it is not a primary tumour.

    Args:
        description: The name or the code meaning.
        anatomy: The site of the primary tumour. The words for other sites exclude only "lung".
    """
    text = _prepare_for_matching(description)
    words = [form for word in _split_words(text) for form in (word, word.removeprefix("gtv"))]
    patterns = vocabulary.EXCLUDING_WORDS | (
        {"a lesion of another site": vocabulary.OTHER_SITE_WORDS} if anatomy == "lung" else {}
    )
    exclusions = [
        *(meaning for meaning, pattern in patterns.items() if any(map(pattern.fullmatch, words))),
        *(meaning for meaning, pattern in vocabulary.EXCLUDING_NOTATIONS.items() if pattern.search(text)),
    ]
    return exclusions[0] if exclusions else None


def list_unknown_words(name: str, anatomy: str | None) -> list[str]:
    """Return the words of an ROI's name that are not known to fit a primary tumour of `anatomy`."""
    patterns = [vocabulary.TUMOUR_WORDS, vocabulary.NEUTRAL_WORDS, vocabulary.LUNG_WORDS]
    if anatomy != "lung":
        patterns.append(vocabulary.OTHER_SITE_WORDS)

    def is_known_word(word: str) -> bool:
        is_initial = len(word) <= 1 and word.isascii()
        return is_initial or word == anatomy or any(pattern.fullmatch(word) for pattern in patterns)

    words = _split_words(_prepare_for_matching(name))
    return [word for word in words if not is_known_word(word.removeprefix("gtv"))]


def normalise_name(name: str) -> str:
    """Normalise case, whitespace and Unicode form, for comparing names."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def format_names(names: Iterable[str]) -> str:
    """Format up to `_MAX_LISTED_NAMES` distinct names, sorted and quoted, for a message."""
    sorted_names = sorted(set(names), key=lambda name: (normalise_name(name), name))
    return format_truncated_list(map(repr, sorted_names), _MAX_LISTED_NAMES)
