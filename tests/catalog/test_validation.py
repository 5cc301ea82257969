from hypothesis import given
from hypothesis import strategies as st

from skillsearch.catalog.sources.spec import is_plain_name
from skillsearch.catalog.validation import folder_for


@given(st.text() | st.sampled_from(["..", "CON", "nul.txt", "venv", ".git", "a" * 63 + "-b", "C:x"]))
def test_a_folder_name_is_harmless_and_settled(name):
    folder = folder_for(name)
    assert is_plain_name(folder) and ":" not in folder
    assert folder_for(folder) == folder
