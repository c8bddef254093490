import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nmtflow.corpus import line_file
from nmtflow.utils.files import read_lines, write_lines

BOUNDS = st.integers(0, 40)


@pytest.fixture(autouse=True, scope="module")
def use_small_chunks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(line_file, "CHUNK_SIZE", 7)
        yield


@settings(max_examples=60)
@given(st.lists(st.text("aé\t\r\u2028"), max_size=35), BOUNDS, BOUNDS, st.integers(1, 9))
def test_any_range_is_read_from_framed_concatenated_and_plain_files(
    tmp_path_factory, lines, start, stop, step
):
    directory = tmp_path_factory.mktemp("lines")
    paths = [directory / name for name in ("framed.zst", "joined.zst", "one.zst", "plain.txt")]
    line_file.write_raw_lines(paths[0], (f"{line}\n".encode() for line in lines))
    chunks = {directory / f"{rows.start}.zst": rows for rows in line_file.list_chunks(len(lines))}
    for path, rows in chunks.items():
        write_lines(path, lines[rows.start : rows.stop])
    line_file.concatenate_chunks(chunks, paths[1])
    for path in paths[2:]:
        write_lines(path, lines)
    for path in paths:
        actual = line_file.read_line_range(path, range(start, stop, step))
        assert list(actual) == lines[start:stop:step]
        assert list(read_lines(path)) == lines
        assert line_file.count_lines(path) == len(lines)


def test_earlier_frames_are_not_read(tmp_path):
    path = tmp_path / "lines.zst"
    line_file.write_raw_lines(path, (b"%d\n" % index for index in range(30)))
    path.write_bytes(bytes(10) + path.read_bytes()[10:])
    assert list(line_file.read_line_range(path, range(8, 10))) == ["8", "9"]
