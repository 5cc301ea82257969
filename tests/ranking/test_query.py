import pytest

from skillsearch.ranking.analyzer import text_terms
from skillsearch.ranking.query import parse_query
from skillsearch.ranking.request import read_request


def emphases(message):
    return {term.text: term.emphasis for term in parse_query(read_request(message)).terms}


def test_the_ask_outweighs_what_surrounds_it():
    weights = emphases("The zebra is old. Draw a walrus in docs/otter.md\n```go\nmutex.Lock()\n```")
    assert weights["walrus"] > weights["zebra"] > weights["otter"] > weights["mutex"] > 0


def test_a_longer_paste_weighs_no_more():
    short, long = ("\n".join(f"    call_{n}(x{n})" for n in range(lines)) for lines in (10, 100))
    assert sum(emphases(f"draw it\n{long}").values()) <= 1.1 * sum(emphases(f"draw it\n{short}").values())


@pytest.mark.parametrize("query", ["is the MIT licence DES", "what is in the de and la locales of this app?"])
def test_english_keeps_words_that_are_stop_words_elsewhere(query):
    assert [*emphases(query)] == text_terms(query)


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("¡Quiero «una» receta para la cena!", "receta cena"),
        ("¿Qué receta hay para la cena?", "receta cena"),
        ("„Ich möchte ein Rezept“", "Rezept"),
        ("l’image de\u00a0la page", "image page"),
        ("ein Rezept fu\u0308r mich", "Rezept"),
    ],
)
def test_stop_words_are_dropped_beside_any_punctuation(typed, plain):
    assert [*emphases(typed)] == text_terms(plain)
