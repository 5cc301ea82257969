from skillsearch.catalog.git.text import merge, unified_diff


def test_a_diff_names_each_file_and_skips_binary_ones():
    diff = unified_diff(
        {"a b.md": (b"One.\r\nTwo.\r\n", b"One.\n\xe9\n"), "x.bin": (b"\0", b"\0\0"), "new": (b"", b"-- x\n")}
    )
    assert diff.splitlines() == [
        *("--- a/a b.md", "+++ b/a b.md", "@@ -1,2 +1,2 @@", " One.", "-Two.", "+\ufffd"),
        *("--- a/new", "+++ b/new", "@@ -0,0 +1 @@", "+-- x"),
    ]


def test_the_users_settings_do_not_change_a_diff(project):
    plain = unified_diff({"a": (b"1\n", b"2\n")})
    for setting in (("color.ui", "always"), ("diff.noprefix", "true"), ("diff.external", "false")):
        project.git("config", "--global", *setting)
    assert unified_diff({"a": (b"1\n", b"2\n")}) == plain


def test_a_merge_keeps_the_local_line_ends():
    assert merge(b"mine\r\n2\r\n3\r\n", b"1\n2\n3\n", b"1\n2\ntheirs\n") == b"mine\r\n2\r\ntheirs\r\n"
    assert merge(b"mine\n", b"1\n", b"theirs\n") is None
    assert merge(b"mine\n2\n3\n\0", b"1\n2\n3\n\0", b"1\n2\n3\n\0\0") is None
