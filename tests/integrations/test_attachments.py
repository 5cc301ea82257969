import pytest

from skillsearch.integrations._conversation import attachment, from_user

XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


@pytest.mark.parametrize(
    ("name", "media_type", "expected"),
    [
        ("Report.PDF", "application/pdf", "Report.PDF"),
        ("Third quarter", XLSX, "Third quarter.xlsx"),
        (None, "text/csv; charset=utf-8", ".csv"),
        ("https://example.test/a/my%20plan.docx?signature=SECRET#top", None, "my plan.docx"),
        ("C:\\Users\\me\\notes.txt", "application/octet-stream", "notes.txt"),
        ("data:image/png;base64," + "A" * 10**6, None, "image .png"),
        (None, None, ""),
    ],
    ids=range(7),
)
def test_a_file_is_named_as_a_user_would(name, media_type, expected):
    assert attachment(name, media_type) == expected


@pytest.mark.parametrize(
    ("part", "expected"),
    [
        ({"type": "file", "file": {"filename": "a", "file_data": "data:application/pdf;base64,AAAA"}}, "a.pdf"),
        ({"type": "input_file", "file_data": "AAAA"}, ""),
        ({"type": "image_url", "image_url": {"url": "https://example.test/cat.jpg"}}, "image cat.jpg"),
        ({"type": "document", "title": "Plan", "source": {"media_type": "application/pdf", "data": "AA"}}, "Plan.pdf"),
        ({"type": "text", "text": "", "citations": {"title": "No file"}}, ""),
    ],
)
def test_each_api_s_part_gives_its_name_and_type_and_none_of_its_bytes(part, expected):
    message = from_user([{"type": "text", "text": "look"}, part])
    assert (message.said, message.attached) == ("look", expected)
