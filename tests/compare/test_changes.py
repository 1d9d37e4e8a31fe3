import random

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from hloscope.compare.changes import Field, compare, differing_fields
from tests.compare.programs import EDITS, HARMLESS, edit, entry, random_module, read, rename

seeds = st.integers(0, 2**32)
X, Y = "x = f32[4] parameter(0)", "y = f32[4] parameter(1)"


def items(changes):
    return sorted((verb, x and x.name, y and y.name) for verb, x, y in changes)


def disguised(text, disguises, rng):
    for disguise in disguises:
        text = disguise(text, rng)
    return text


@settings(max_examples=150)
@given(seeds, st.lists(st.sampled_from(HARMLESS), min_size=1, unique=True))
def test_names_order_and_metadata_are_no_difference(seed, disguises):
    text = random_module(seed)
    assert items(compare(read(text), read(disguised(text, disguises, random.Random(seed))))) == []


def test_the_order_of_keys_in_a_backend_config_is_no_difference():
    one, same, other = (
        entry(X, f"ROOT r = f32[4] negate(x), backend_config={config}")
        for config in (
            '{"a":[],"b":{"c":1,"d":2}}',
            '{"b":{"d":2,"c":1},"a":[]}',
            '{"b":{"d":1,"c":2},"a":[]}',
        )
    )
    assert (items(compare(one, same)), items(compare(one, other))) == ([], [("changed", "r", "r")])


@pytest.mark.parametrize("kind", EDITS)
@settings(max_examples=50)
@given(seed=seeds, disguises=st.lists(st.sampled_from(HARMLESS), unique=True))
def test_one_edit_is_about_one_item(kind, seed, disguises):
    text, rng = random_module(seed), random.Random(seed)
    edited = edit(disguised(text, disguises, rng), kind, rng)
    assume(edited)
    assert 1 <= compare(read(text), read(edited)).count <= 3


@settings(max_examples=40)
@given(seeds, st.sampled_from(list(EDITS)))
def test_one_edit_is_found_among_long_runs_of_equal_lines(seed, kind):
    text, rng = random_module(seed, (200, 300)), random.Random(seed)
    assert not compare(read(text), read(rename(text, rng)))
    assert 1 <= compare(read(text), read(rename(edit(text, kind, rng), rng))).count <= 3


@pytest.mark.parametrize("extra", [[], ["unread = f32[4] sine(x)"]])
def test_long_runs_that_look_alike_may_change_places(extra):
    def chain(name):
        return [f"{name}{n} = f32[4] negate({name}{n - 1 if n else ''})" for n in range(200)]

    root = "ROOT r = f32[4] subtract(x199, y199)"
    before = entry(X, Y, *chain("x"), *chain("y"), root)
    after = entry(X, Y, *chain("y"), *chain("x"), *extra, root)
    assert items(compare(before, after)) == [("added", None, "unread")] * len(extra)


@settings(max_examples=100)
@given(seeds, st.sampled_from(list(EDITS)))
def test_one_edit_between_passes_is_exactly_the_edited_line(seed, kind):
    text = random_module(seed)
    edited = edit(text, kind, random.Random(seed))
    assume(edited)
    [(_, _, after)] = compare(read(text), read(edited), trust_names=True)
    assert after.text not in text.splitlines()


@settings(max_examples=50)
@given(seeds, seeds, st.booleans())
def test_unrelated_modules_get_a_one_to_one_matching(first, second, trust_names):
    before, after = read(random_module(first)), read(random_module(second))
    changes = compare(before, after, trust_names=trust_names)
    partners = [name for each in before if (name := changes.name_after(each.name))]
    assert len(partners) == before.size - len(changes.removed)
    assert sorted([*partners, *(each.name for each in changes.added)]) == sorted(after.instructions)


def test_swapped_operands_are_rewired_and_not_changed():
    before, after = (entry(X, Y, f"ROOT d = f32[4] subtract({order})") for order in ("x, y", "y, x"))
    assert items(compare(before, after)) == [("rewired", "d", "d")]


@pytest.mark.parametrize(
    ("before", "after", "field"),
    [
        ("f32[2,2]{1,0} copy(x)", "f32[2,2]{0,1} copy(x)", Field("layout", "f32[2,2]{1,0}", "f32[2,2]{0,1}")),
        ("f32[4] convert(x)", "bf16[4] convert(x)", Field("shape", "f32[4]", "bf16[4]")),
        ("f32[4] sine(x)", "f32[4] cosine(x)", Field("opcode", "sine", "cosine")),
        ("f32[] constant(1)", "f32[] constant(2)", Field("value", "1", "2")),
        ("f32[4] copy(x)", "f32[4] copy(x), sharding={replicated}", Field("sharding", "", "{replicated}")),
        ('f32[4] novel(x), knob="a b"', 'f32[4] novel(x), knob="ab"', Field("knob", '"a b"', '"ab"')),
    ],
)
def test_the_part_that_changed_is_named(before, after, field):
    [pair] = compare(entry(X, f"ROOT r = {before}"), entry(X, f"ROOT r = {after}")).changed
    assert differing_fields(*pair) == [field]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("f32[2,2] reshape(x)", "f32[2, 2]{1,0} reshape(f32[4] %x)"),
        ("f32[4] op(x), a={0,1}, b=2", "f32[4] op(x), b=2, a={0, 1}"),
        ("f32[4] all-gather(x), channel_id=1", "f32[4] all-gather(x), channel_id=7"),
        (
            "f32[4] copy(x), sharding={replicated}",
            'f32[4] copy(x), sharding={replicated metadata={op_name="a"}}',
        ),
    ],
)
def test_spelling_and_ids_are_no_difference(before, after):
    assert not compare(entry(X, f"ROOT r = {before}"), entry(X, f"ROOT r = {after}"))


def test_another_root_is_a_difference():
    before = entry(X, "ROOT a = f32[4] sine(x)", "b = f32[4] cosine(x)")
    after = entry(X, "a = f32[4] sine(x)", "ROOT b = f32[4] cosine(x)")
    assert items(compare(before, after)) == [("rewired", "a", "b")]


def test_a_control_dependency_is_a_difference():
    lines = X, "a = f32[4] sine(x)", "b = f32[4] cosine(x){}", "ROOT r = f32[4] add(a, b)"
    before, after = (
        entry(*(line.format(tail) for line in lines)) for tail in ("", ", control-predecessors={a}")
    )
    assert items(compare(before, after)) == [("rewired", "b", "b")]
    assert not compare(after, after)


def test_swapped_branches_are_a_difference():
    branches = "".join(
        f"{op} {{\n  {op}.0 = f32[4] parameter(0)\n  ROOT {op}.1 = f32[4] {op}({op}.0)\n}}\n"
        for op in ("sine", "tanh")
    )
    before, after = (
        entry(
            X,
            "i = s32[] parameter(1)",
            f"ROOT c = f32[4] conditional(i, x, x), branch_computations={{{order}}}",
            before=branches,
        )
        for order in ("sine, tanh", "tanh, sine")
    )
    assert compare(before, after).count == 2
    assert items(compare(before, after, trust_names=True)) == [("rewired", "c", "c")]


def test_a_printed_tuple_element_is_the_same_as_a_hash_operand():
    pair = "t = (f32[4], f32[4]) parameter(0)"
    printed = entry(pair, "e = f32[4] get-tuple-element(t), index=1", "ROOT r = f32[4] negate(e)")
    assert not compare(printed, entry(pair, "ROOT r = f32[4] negate(%t#1)"))
    assert items(compare(printed, entry(pair, "ROOT r = f32[4] negate(%t#0)"))) == [("rewired", "r", "r")]


def test_one_more_argument_leaves_the_work_on_the_others_alone():
    def program(names):
        parameters = [
            f'{name} = f32[4] parameter({at}), metadata={{op_name="{name}"}}' for at, name in enumerate(names)
        ]
        return entry(
            *parameters, "s = f32[4] sine(x)", "c = f32[4] sine(y)", "ROOT r = f32[4] subtract(s, c)"
        )

    changes = compare(program("xy"), program("wxy"))
    assert items(changes) == [("added", None, "w"), ("changed", "x", "x"), ("changed", "y", "y")]


@pytest.mark.parametrize("trust_names", [True, False])
def test_fusion_moves_instructions(trust_names):
    before = entry(X, Y, "m = f32[4] multiply(x, y)", "a = f32[4] add(m, x)", "ROOT r = f32[4] reverse(a)")
    body = "p = f32[4] parameter(0)\nq = f32[4] parameter(1)\n"
    body += "m.1 = f32[4] multiply(p, q)\nROOT a.1 = f32[4] add(m.1, p)"
    after = entry(
        X,
        Y,
        "f = f32[4] fusion(x, y), kind=kLoop, calls=fused",
        "ROOT r = f32[4] reverse(f)",
        before=f"fused {{\n{body}\n}}\n",
    )
    changes = compare(before, after, trust_names=trust_names)
    assert sorted((x.name, y.name) for x, y in changes.moved) == [("a", "a.1"), ("m", "m.1")]
    assert sorted(each.name for each in changes.added) == ["f", "p", "q"]
    assert not changes.removed


@pytest.mark.parametrize(
    ("header", "reordered"), [("HloModule m, is_scheduled=true", True), ("HloModule m", False)]
)
def test_only_a_scheduled_module_has_an_order(header, reordered):
    a, b, root = "a = f32[4] sine(x)", "b = f32[4] cosine(x)", "ROOT r = f32[4] add(a, b)"
    changes = compare(entry(X, a, b, root, header=header), entry(X, b, a, root, header=header))
    assert (bool(changes), changes.reordered) == (False, reordered)


def test_a_lost_donation_is_a_difference():
    header = "HloModule m, entry_computation_layout={(f32[4])->f32[4]}"
    lines = X, "ROOT r = f32[4] sine(x)"
    changes = compare(
        entry(*lines, header=header + ", input_output_alias={ {}: (0, {}) }"), entry(*lines, header=header)
    )
    assert changes
    assert [field.name for field in changes.header] == ["input_output_alias"]


def test_names_dealt_out_anew_by_a_pass_are_not_trusted():
    before = entry(X, "a = f32[4] sine(x)", "b = f32[4] cosine(a)", "ROOT c = f32[4] tanh(b)")
    after = entry(X, "c = f32[4] sine(x)", "a = f32[4] cosine(c)", "ROOT b = f32[4] tanh(a)")
    changes = compare(before, after, trust_names=True)
    assert not changes
    assert changes.name_after("a") == "c"


def test_fragments_compare_by_how_they_use_what_they_lack():
    def fragment(operands):
        return read(f"%a = f32[4] add({operands})\n")

    assert not compare(fragment("%p, %q"), fragment("%u, %v"))
    assert compare(fragment("%p, %q"), fragment("%u, %u"))
    assert compare(fragment("%p, %p"), fragment("%u, %v"))


def test_deep_calls_and_cycles_neither_overflow_nor_hang():
    def nest(last):
        calls = (
            f"c{n} {{\np{n} = f32[] parameter(0)\nROOT r{n} = f32[] call(p{n}), to_apply=c{n + 1}\n}}\n"
            for n in range(1500)
        )
        end = f"c1500 {{\nu = f32[] add(v, v)\nv = f32[] add(u, u)\nROOT w = f32[] {last}(v)\n}}\n"
        return entry(
            "x = f32[] parameter(0)", "ROOT r = f32[] call(x), to_apply=c0", before="".join(calls) + end
        )

    assert not compare(nest("sine"), nest("sine"))
    assert compare(nest("sine"), nest("tanh"))
