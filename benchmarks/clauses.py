"""How well the cues tell a clause that rules something out, or complains about a skill, from its look-alikes.

The messages are in benchmarks/turns/, and are model-written and model-labelled: such a clause stands in `[[ ]]`, and a
skill's name is NAME. Work on the cues with `--misses`, which shows the even rows. The figures are of the odd ones.
"""

import argparse
import re
from statistics import mean

from benchmarks.data import OWN_DATA, read_rows
from benchmarks.reports import print_row
from skillsearch.ranking.sentences import complains_about, split_sentences, without_ruled_out


def rules_out(message):
    sentences = split_sentences(message)
    return without_ruled_out(sentences) not in (sentences, [])  # with nothing left, a message is read whole


def complains(message):
    first_named = re.sub(r"(?<=\]\])(.*)NAME", r"\1other", message)  # "not NAME, use NAME" names two skills
    return complains_about("pdf-forms", re.sub(r"\[\[|\]\]", "", first_named).replace("NAME", "pdf-forms"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--misses", action="store_true")
    options = parser.parse_args()
    print_row("", "marked messages found", "look-alikes taken for them")
    cues = {"ruled_out": lambda message: rules_out(re.sub(r"\[\[|\]\]", "", message)), "complaints": complains}
    for kind, is_found in cues.items():
        messages = [row["query"] for row in read_rows(OWN_DATA / "turns" / f"{kind}.jsonl")]
        for message in messages[::2] if options.misses else []:
            if is_found(message) != ("[[" in message):
                print(message)
        marked = [is_found(message) for message in messages[1::2] if "[[" in message]
        alike = [is_found(message) for message in messages[1::2] if "[[" not in message]
        print_row(kind, f"{mean(marked):.1%}", f"{mean(alike):.1%}")


if __name__ == "__main__":
    main()
