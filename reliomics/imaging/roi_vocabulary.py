"""The words of ROI names, in the main European languages.

Each entry is a regular expression for one whole word, in lower case and without diacritics. The languages are English,
German, Dutch, French, Spanish, Portuguese, Italian, Swedish, Danish, Norwegian, Polish and Czech, with the main terms
of Finnish, Hungarian, Romanian, Greek and Russian.
"""

# ruff: noqa: RUF001
import re


def _compile_words(words: str) -> re.Pattern[str]:
    return re.compile("|".join(words.split()))


TUMOUR_WORDS = _compile_words(r"""
    gtv mtv nsclc sclc nsklc cbnpc cpnm cpnpc ggo ggn spn
    (primary?|primaer|primar|whole|lung|lungen|lunge|long|haupt)?tumou?r(s|e|i|es|en|al|ale|a)? tumeurs? tumoer
    lesions? lesion[ei] lesiones lae?sion(en)? laesies? lesao lesoes lesjon leze leziune zmiana
    nodul(e|es|o|os|i|us)? (lungen?|long)?(rundherd|herd|haard|knoten|nodule) mass(a|e|es)? masa raumforderung
    neoplas(m|ms|me|ia|ie|ma|i)? cancer cancro (lungen?|long)?(krebs|kanker|cancer|kreft|kraeft)
    (adeno|bronchial|broncho|bronchus|lungen?|long|plattenepithel|plaveiselcel)?[ck]ar[cz]inoo?m[ae]?
    primary primarius primaire primitif primitiv[eoa] primari[oa] primair primaer primar
    guz guza guzek rak nador(u|y)? lozisko svulst kasvain daganat tumoare ογκοσ опухоль
""")
"""Words that name a tumour without saying that it is anything but a primary one."""

LUNG_WORDS = _compile_words(r"""
    lungs? lung(e|en|a|an|or) long(en)? poumons? pulm pulmo pulmon(es|ar|ary|al|ale|aire)? pulmao pulmoes
    polmon(e|i|are) pluc(o|a|u)? plic(e|ni)? keuhko tudo plaman πνευμον\w* легк(ое|ого)
    bronch(us|ial|ique|iale|ogenic)? bronqui(o|al) bronco hil(um|us|ar|e|io|aire|are)? ilo ilare perihilar
    lob(e|es|o|ulo|us|ar|aire)? (ober|unter|mittel|boven|onder|midden|over|under|mellan)?(lappen|kwab|lapp?|lob)
    plat(a)? lalok(u)? lingula(r)? apex apical(e)? basal(e)? pancoast subpleural
    [rl][uml]l [oum]l [rl][ob]k rmk l[sim][dgie] lm
""")

NEUTRAL_WORDS = _compile_words(r"""
    left right lt rt links? link(e|er|en|es) rechts? recht(e|er|en|es) li re gauche droite? izq izquierd[oa] der dcha?
    derech[oa] esquerd[oa] direit[oa] sinistr[oa] destr[oa] sin sx dx dxt vanster hoger venstre ho[jy]re
    lew(y|e|a|ego) praw(y|e|a|ego) lev(y|e|a) prav(y|e|a)
    upper lower middle mid (sup|inf|ant|post)erio?r(e)? (sup|inf)erieure? sup inf ant post moyen medio medial lateral
    central(e)? zentral peripheral peripher gorn(y|ego) doln(y|ego) horni dolni
    of the in on and de du des la le del della do da di im van no nr
    gross volume vol target ziel zielvolumen cible roi voi region segment segmentation seg contour mask label structure
    main index total whole core solid subsolid sub part ground glass spiculated cavitating malignant malign[eoa]?
    non small large cell squamous scc adeno adc ca tu pt prim invasive
    ct dct cect ldct cbct pet petct fdg suv max mip avg ave average mean fb bh dibh insp exp inhale exhale
    phase ph gy cgy sbrt sabr
    pre baseline initial plan planning final new copy manual auto semi ai vis edit edited corrected approved
    reader observer obs rater
""")
"""Laterality, position, histology, and how the outline was made."""

EXCLUDING_WORDS = {
    "a metastasis": _compile_words(r"""
        (gtv|lung|long)?mets? gtvm mts mtx \w*meta(s|st)? \w*metast\w+ \w*metastaz\w* oligomet\w* \w*filia[e]?
        se[ck]ondar\w* secondaires? se[ck]unda\w+ przerzut\w* uitzaaiing\w* attet etapesake μεταστασ\w* метастаз\w*
        satellit\w* deposits?
    """),
    "a benign lesion": _compile_words(r"""
        benign\w* beni(n|ne|gne) gutartig\w* goedaardig\w* godart\w+ lagodn\w+ nezhoubn\w+ \w*hamartoo?m\w* amartom\w*
        \w*granuloo?m\w* tuberculom\w* [ck]yst(s|e|en)? zysten? quistes? cisti absc?ess\w* abszess abces ascesso
        scars? narbe litteken cicatri\w+ fibros\w+ atele[ck]ta\w+ pneumoni\w+ infe[ck]t\w+ inflamm\w+
    """),
    "a lymph node": _compile_words(r"""
        (gtv)?(nd|ln|lns|lk|lkn|lnn|nodes?|nodal|nodale) gtvn \w*lymph(node\w*|knoten\w*|atic)? lymf\w* linfono\w+
        ganglio\w* gg adp \w*adenopat\w+ wez(el|ly) uzlin\w+ imusolmuke nyirokcsomo λεμφαδεν\w* лимфо\w*
        stations? estacion stazione subcarinal paratracheal supraclav\w*
    """),
    "a recurrence": _compile_words(r"recurren\w+ relapse \w*re[czs]idi[vf]\w* recidief wznowa"),
}
"""Maps what a word says that the lesion is, if that is not a primary tumour, to the words."""

OTHER_SITE_WORDS = _compile_words(r"""
        liver hepat\w+ leber\w* lever\w* foie higado figado fegato epatic\w+ watrob\w+ jat(ra|er) maksa hcc
        kidneys? renal\w* \w*niere?n? reins? rinon rene nerk\w+ ledvin\w+ njur\w* adrenal surrenal\w* suprarrenal
        surrene spleen milz milt rate bazo milza stomach gastric magen\w* maag estomac estomago stomaco pancrea\w+
        brain cerebr\w+ hirn\w* hersen\w* cerveau cervello mozg\w* breasts? mamma\w* mama seins? borst\w* brust\w*
        piers\w* bones? knochen\w* bot os osso osse\w+ oseo hueso ribs? rippen? cote costa costal costilla zebro
        spine vertebr\w+ wirbel\w* wervel\w* stern(um|al) \w*wall \w*wand paroi pared parete parede scian\w+
        pleura(l|le)? plevre oplucn\w+ mesothel\w+ mediastin\w+ srodpiers\w+ thym\w+ tim(o|oma) lymphom\w* linfom\w*
        o?esophag\w+ esofag\w+ slokdarm speiserohre przelyk\w* trachea\w* thyroid heart skin
        \w*sar[ck]oo?m\w* melanoo?m\w* gbm gli(om|oblastom)[ae]? rcc prostat\w+ rect(um|al) bladder
""")
"""Sites other than the lung, and their tumours."""

EXCLUDING_NOTATIONS = {
    "a lymph node": re.compile(
        r"(?<![a-z\d])((2|4|1[0-4])[ _-]?[rl]|[rl][ _-]?(4|1[0-4])|n[1-3]?)(?![a-z\d°.])"
        r"|gtv(?:[\W_]*n|[24][rl])(?![a-z])"
        r"|(?<![a-z])(level|st)[\W_]*\d"
    ),
    "a metastasis": re.compile(r"(?<![a-z\d])m(1[abc]|[1-9])?(?![a-z\d])"),
    "a benign lesion": re.compile(r"(non|not|nicht|niet)[\W_]*malign"),
}
"""The same for notations that are not words: lymph node stations such as 4R, and the N and M of TNM."""
