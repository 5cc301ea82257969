"""Stop words, and the words that open a request.

Stop words carry no subject, which a catalog's own statistics cannot tell: a small one has too few, and in a large one
the few skills in another language make that language's articles look rare, so they would win every request in it.
"""

ENGLISH = frozenset(
    """a about above after again against all also am an and another any anyone anything are aren as at be because been
    before being below between both but by can cannot could couldn d did didn do does doesn doing don down during each
    either else even ever every few for from further had hadn has hasn have haven having he her here hers herself him
    himself his how however i if in into is isn it its itself just let ll m many may me might mine more most much must
    my myself neither no nor not now of off on once one only onto or other others our ours ourselves out over own please
    quite rather re really s same shall she should shouldn since so some someone something still such t than that the
    their theirs them themselves then there these they this those though through to too under until up upon us ve very
    was wasn we were weren what whatever when where whether which while who whom whose why will with within without won
    would wouldn yet you your yours yourself""".split()  # noqa: SIM905
)

FILLERS = frozenset(
    "also and anyway but finally first hey hi just next now ok okay please pls second so then third".split()  # noqa: SIM905
)
QUESTION_WORDS = frozenset(
    "are can could do does help how is let should what where which who why would".split()  # noqa: SIM905
)
# Verbs that open a request. They tell an order from a statement, and are searched for like any other word.
VERBS = frozenset(
    """adapt add adjust analyse analyze announce answer apply assess audit automate benchmark book brainstorm bring
    build bump calculate cancel change chart check choose clean close collect combine commit compare compile compress
    compute configure connect convert copy count create critique cut debug decide define delete deploy describe design
    detect diagnose do document download draft draw drop edit enable estimate evaluate explain explore export extend
    extract fetch figure file fill find finish fit fix format gather generate get give go grab graph guide handle harden
    identify implement import improve inspect install integrate investigate keep launch list load look make map measure
    merge migrate model monitor move open optimise optimize organise organize outline parse pick plan plot polish port
    post prepare print prioritise prioritize produce profile proofread propose publish pull push put query rank read
    recommend record recover redesign reduce refactor remove rename render repair replace research resize resolve
    restore revert review revise rewrite roll rotate run save scaffold scan schedule scrape search send set share ship
    show shrink simplify sketch sort speed split start stop suggest summarise summarize switch sync take teach tell test
    tidy trace track train transcribe translate triage troubleshoot try tune turn undo update upgrade upload use
    validate verify visualise visualize walk wire work write""".split()  # noqa: SIM905
)

# Those that often name the subject of an English request are left out: os, ai, sin, war, plus.
_OTHERS = {
    "Dutch": """aan als bij dan dat de deze die dit een en heb heeft het hoe ik je kan maar mijn naar niet nog om ons
        onze ook te uit van voor waar waarom wat welke wij wil worden wordt zijn""",
    "French": """à au aux avec ce ces cet cette dans de des du elle en est et être il ils j je l la le les leur mais mes
        moi mon ne nos notre nous ou où pas peut peux pour pourquoi qu que quel quelle qui quoi sa sans se ses sont suis
        sur un une veux vos votre vous""",
    "German": """aber alle als auch auf aus bei bitte das dass dem den der des die diese diesem diesen dieser dieses du
        durch ein eine einem einen einer eines es für habe haben ich ihr im ist kann keine können mein meine meinem
        meinen meiner mich mir mit möchte muss nach nicht noch nur ob oder ohne sich sie sind soll über um und uns unser
        unsere unserem unseren unserer vom von vor warum welche wenn werden wie wir wird wo zu zum zur""",
    "Italian": """al alla anche che ci con cosa da dei del della delle di è e gli ho il la le lo ma mi mia mio nel nella
        nostra nostro perché posso quale questa questo se si sono su sul un una uno voglio""",
    "Portuguese": """ao aos como da das de é e em essa esse esta está este eu isso mais mas meu minha na não nas nos
        nossa nosso o onde ou para pela pelo por posso qual que quero são se sem seu sua tem um uma você""",
    "Russian": """без бы в вы где да для до его если есть же за и из или их к как какой когда ли меня мне можно мой моя
        мы на нам нас наш не нет но о от по почему при с со так то у уже хочу что чтобы это этот я""",
    "Spanish": """al cada como cómo con cuál cuando de debo del desde donde dónde el en entre es esa ese eso esta está
        estas este esto estos hay la las le lo los más mi mis muy nos nuestra nuestro o para pero por porque puedo que
        qué quiero se ser si sobre su sus tenemos tengo tiene todo todos tu un una unas uno unos y ya yo""",
}
_AS_TYPED = frozenset(
    form.encode() for words in _OTHERS.values() for word in words.split() for form in (word, word.capitalize())
)
MIN_OTHER_STOP_WORDS = 2


def other_stop_words(words: list[bytes]) -> frozenset[bytes]:
    """Those of `words` that are stop words of another language, if the text seems to be in one."""
    found = _AS_TYPED.intersection(words)
    if len(found) < MIN_OTHER_STOP_WORDS or len(found) < len(ENGLISH.intersection(map(bytes.decode, words))):
        return frozenset()
    return found
