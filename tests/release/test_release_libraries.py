"""Programs that were written for a release keep running on today's libraries, rebuilt or not."""

import re

import pytest

from tests.release import abi
from tests.release.samples import QWEN, RELEASES, read_json, sample_name, server_of
from tests.support.program import ROOT

each_release = pytest.mark.parametrize("release", RELEASES, ids=sample_name)
each_program = pytest.mark.parametrize("name", abi.LIBRARIES)
each_language = pytest.mark.parametrize("language", abi.COMPILERS)

# The structs that a caller fills: by program, each as FUNCTION:TYPE, where the function passes it on.
FILLED = {
    "library": [
        "main:fovea_options",
        "quantize:fovea_options",
        "embed:fovea_request",
        "embed:fovea_item",
        "plan_and_submit:fovea_request",
        "plan_and_submit:fovea_item",
    ],
    "client": [
        "main:fovea_client_options",
        "embed:fovea_query",
        "embed:fovea_query_item",
        "send_and_receive:fovea_query",
        "send_and_receive:fovea_query_item",
    ],
    "kernels": ["window_attention:fovea_window_attention_args", "attention:fovea_attention_args"],
}
SIZED = {"fovea_stats"} | {place.split(":")[1] for places in FILLED.values() for place in places}
# Only the library allocates these, one at a time, so they too may grow.
OWNED_BY_THE_LIBRARY = {"fovea_info", "fovea_job", "fovea_part", "fovea_reply", "fovea_server_info"}
# Where a copy of a member stays for built programs, because the member itself had to move in order to grow.
KEPT_AS = {"0.1.0": {("fovea_info", "options"): "released_options"}}


@pytest.fixture(scope="module")
def endpoint():
    with server_of(QWEN) as server:
        yield server.endpoint


@pytest.fixture(scope="module")
def headers(tmp_path_factory):
    return abi.copy_headers(ROOT, tmp_path_factory.mktemp("headers"))


@pytest.fixture(scope="module")
def later_headers(tmp_path_factory):
    """Today's, as if a later release had added a field to each struct whose size the caller passes."""
    folder = abi.copy_headers(ROOT, tmp_path_factory.mktemp("later"))
    for path in folder.glob("fovea/*.h"):
        grown = re.sub(rf"^\}} ({'|'.join(SIZED)});", r"int64_t later;\n\g<0>", path.read_text(), flags=re.M)
        path.write_text(f"#define HEADERS_FROM_A_LATER_RELEASE\n{grown}")
    return folder


def assert_prints(done, release, name):
    """Real numbers, which are printed with an exponent, depend a little on the instruction set."""

    def words(text, real):
        return [real(word) if re.fullmatch(r"-?\d\.\d+e[-+]\d+", word) else word for word in text.split()]

    assert done.returncode == 0, done.stderr
    released = (release / "printed" / f"{name}.txt").read_text()
    for line, released_line in zip(done.stdout.splitlines(), released.splitlines(), strict=True):
        assert words(line, float) == words(released_line, lambda word: pytest.approx(float(word), abs=1e-4))


@each_release
@each_program
@each_language
def test_a_program_built_for_a_release_runs(release, name, language, endpoint, tmp_path):
    program = abi.build(name, release / "headers", tmp_path, language)
    assert_prints(abi.run(program, endpoint), release, name)


@each_program
@each_language
def test_its_source_builds_with_todays_headers(name, language, headers, endpoint, tmp_path):
    assert_prints(abi.run(abi.build(name, headers, tmp_path, language), endpoint), RELEASES[0], name)


@each_program
def test_larger_structs_are_accepted_unless_an_unknown_field_is_set(name, later_headers, endpoint, tmp_path):
    program = abi.build(name, later_headers, tmp_path)
    assert_prints(abi.run(program, endpoint), RELEASES[0], name)
    for place in FILLED[name]:
        done = abi.run(program, endpoint, SET_LAST_BYTE=place)
        assert done.returncode == 1, place
        assert re.search(rf"^unsupported: .*\b{place.split(':')[1]} is set", done.stderr, re.M), place


@each_release
def test_every_symbol_is_still_exported(release):
    for library, symbols in read_json(release / "symbols.json").items():
        assert not set(symbols) - set(abi.exported_symbols(library)), library


@each_release
def test_members_and_constants_stay_as_they_were(release, headers):
    may_grow = {f"sizeof({struct})" for struct in SIZED | OWNED_BY_THE_LIBRARY}
    expressions = [each for each in abi.layout_expressions(release / "headers") if each not in may_grow]
    today = expressions
    for (struct, member), copy in KEPT_AS.get(release.name, {}).items():
        today = [re.sub(rf"(\b{struct}\b.*)\b{member}\b", rf"\g<1>{copy}", each) for each in today]
    ours = abi.evaluate(today, headers)
    assert {then: ours[now] for then, now in zip(expressions, today, strict=True)} == abi.evaluate(
        expressions, release / "headers"
    )


@each_release
def test_no_new_field_lies_in_a_releases_padding(release, headers):
    """A program built for that release may have left anything there, and it would be read as the field."""
    released = abi.evaluate(abi.layout_expressions(release / "headers"), release / "headers")
    for expression, offset in abi.evaluate(abi.layout_expressions(headers), headers).items():
        struct, member = re.match(r"offsetof\((\w+), (\w+)\)|", expression).groups()
        if struct in SIZED and expression not in released and member != "reserved":
            assert offset >= released.get(f"sizeof({struct})", 0), expression
