import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence

import dlprio_core as dp
from dlprio_core.traces import mutations
from dlprio_core.traces.abstraction import Axes, Grid
from dlprio_core.traces.fuzzing import Fuzzer
from dlprio_core.traces.recording import Recorder
from dlprio_core.traces.sequences import Sequences


def walks(*each):
    """Batches of one sequence, whose hidden states are the numbers themselves."""
    return [torch.tensor(steps, dtype=torch.float32)[None, :, None] for steps in each]


@pytest.fixture
def chain():
    """Cells of width 2 from 0 to 6. With A = [0, 2), B = [2, 4), C = [4, 6) and D = [6, 8), the
    traces are A A B, A B C and B B D: states 1 to 4."""
    profiled = walks([0, 1, 2.5], [1.5, 3, 5], [2.5, 3.5, 6])
    return dp.Chain.profile(nn.Identity(), profiled, k=1, m=3, states=lambda model, steps: steps)


def traces(chain, *each):
    return [chain.trace(batch)[0] for batch in walks(*each)]


def test_states_and_probabilities_equal_the_hand_worked_chain(chain):
    assert chain.states().to_numpy().tolist() == [
        [0, None, 3],
        [1, (0,), 3],
        [2, (1,), 4],
        [3, (2,), 1],
        [4, (3,), 1],
    ]
    third = 1 / 3
    expected = [(0, 1, 2, 2 * third), (0, 2, 1, third), (1, 1, 1, third), (1, 2, 2, 2 * third)]
    expected += [(2, 2, 1, third), (2, 3, 1, third), (2, 4, 1, third)]
    np.testing.assert_allclose(chain.transitions(), expected)


def test_coverage_equals_the_hand_worked_chain(chain):
    tests = traces(chain, [1, 3, -1], [1, 9])  # A B, then off the grid; A, then off the other end
    assert [list(t.states) for t in tests] == [[1, 2, -1], [1, -1]]
    assert [t.cells[-1, 0] for t in tests] == [-1, 4]
    expected = {"bscov": 2 / 4, "wscov": 7 / 9, "btcov": 2 / 7, "wtcov": 4 / 9, "boundary": 1}
    assert chain.coverage(tests) == pytest.approx(expected)
    assert chain.coverage(tests[:1], boundary=2)["boundary"] == 1 / 4
    assert set(chain.coverage([]).values()) == {0}


def test_similarity_is_the_mean_jaccard_index(chain):
    own, first, second = traces(chain, [1, 1, 3], [1, 3, 5], [3, 3, 7])
    assert own.similarity(first) == pytest.approx((2 / 3, 2 / 4))
    assert own.similarity([first, second]) == pytest.approx(((2 / 3 + 1 / 3) / 2, 1 / 4))


def test_a_rare_transition_is_surprising_and_no_trace_vouches_for_itself(chain):
    common, new = Sequences.of([t._codes for t in traces(chain, [1, 3])]), traces(chain, [5, 1])
    assert chain._dtmc.rarity(common) == pytest.approx([-np.log(2.05 / 5)])
    assert chain._dtmc.rarity(common, 1) == pytest.approx([-np.log(1.05 / 4)])
    assert chain._dtmc.rarity(Sequences.of([new[0]._codes])) > 4


def test_the_prism_files_hold_a_proper_chain(chain, tmp_path):
    moves, states, labels = (p.read_text().splitlines() for p in chain.export_prism(tmp_path / "c"))
    assert moves[0] == "5 9" and moves[-2:] == ["3 3 1.0", "4 4 1.0"]
    table = np.array([line.split() for line in moves[1:]], float)
    assert np.bincount(table[:, 0].astype(int), table[:, 2]) == pytest.approx([1] * 5)
    assert states == ["(z1)", "0:(-1)", "1:(0)", "2:(1)", "3:(2)", "4:(3)"]
    assert labels == ['0="init" 1="deadlock"', "0: 0", "3: 1", "4: 1"]


def test_streamed_axes_are_scikit_learns():
    from sklearn.decomposition import PCA

    states = np.random.default_rng(0).normal(size=(300, 5)) @ np.triu(np.ones((5, 5))) + 3
    ours, theirs = Axes.fit(np.array_split(states, 7), 2), PCA(2).fit(states)
    np.testing.assert_allclose(ours.project(states), theirs.transform(states), atol=1e-4)
    np.testing.assert_allclose(ours.explained, theirs.explained_variance_ratio_)


def test_the_boundary_is_a_manhattan_ball():
    grid = Grid(np.zeros(3), np.ones(3), 10)
    around = grid.decode(grid.around(grid.encode(np.array([[0, 0, 9]])), 2)) - [0, 0, 9]
    assert len(around) == 24 and np.abs(around).sum(axis=1).max() == 2


class Reader(nn.Module):
    def __init__(self, kind, first, packed, both):
        super().__init__()
        self.words, self.packed = nn.Embedding(9, 3, padding_idx=0), packed
        self.rnn = kind(3, 4, num_layers=2, batch_first=first, bidirectional=both)

    def forward(self, ids):
        first = self.rnn.batch_first
        steps = self.words(ids if first else ids.T)
        if self.packed:
            steps = pack_padded_sequence(steps, (ids > 0).sum(1), first, enforce_sorted=False)
        return self.rnn(steps)[1]


def recorded(model, batch, **how):
    recorder = Recorder(model, **how)
    with torch.no_grad(), recorder.recording() as kept:
        model(batch)
    states, real = recorder.sequences(kept)
    return [item[mask] for item, mask in zip(states, real, strict=True)]


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize(("packed", "both"), [(True, True), (True, False), (False, False)])
def test_each_items_states_are_those_of_it_alone_without_padding(kind, first, packed, both):
    model, ids = (
        Reader(kind, first, packed, both),
        torch.tensor([[1, 2, 0, 0], [3, 4, 5, 6], [7, 0, 0, 0]]),
    )
    for row, states in zip(ids, recorded(model, ids), strict=True):
        torch.testing.assert_close(states, model.rnn(model.words(row[row > 0]))[0])
    assert not model.rnn._forward_hooks


class Looping(nn.Module):
    def __init__(self, cell):
        super().__init__()
        self.cell = cell

    def forward(self, steps):
        states = [torch.zeros(len(steps), 2)]
        for step in steps.unbind(1):
            states.append(self.cell(step, states[-1]))
        return torch.stack(states[1:], 1)


@pytest.mark.parametrize(
    ("cell", "how"),
    [
        (nn.GRUCell(2, 2), {}),
        (nn.Bilinear(2, 2, 2), {"layer": "cell"}),
        (torch.add, {"states": lambda model, steps: model(steps)}),
    ],
)
def test_a_cell_in_a_loop_is_traced(cell, how):
    model, steps = Looping(cell), torch.rand(3, 5, 2)
    torch.testing.assert_close(torch.stack(recorded(model, steps, **how)), model(steps))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dp.Chain.profile(nn.Linear(1, 1), []), "no nn.LSTM"),
        (lambda: dp.Chain.profile(nn.GRU(1, 2), iter(walks([1]))), "three times"),
        (lambda: dp.Chain.profile(nn.GRU(1, 2), walks([1, 2])), "only 2 wide"),
        (lambda: dp.Chain.profile(nn.GRU(1, 2), [], k=8, m=50), "at most 42"),
        (lambda: dp.Chain.profile(nn.GRU(1, 2), []), "no hidden states"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(dp.DlprioError, match=message):
        call()


def test_a_detector_is_fitted_on_a_users_own_references(chain):
    references = traces(chain, [1, 1, 3], [1, 3, 3])
    benign, attacked = (
        [trace.similarity(references) for trace in traces(chain, *each)]
        for each in ([[1, 3], [0, 1, 3]], [[5, 7], [3, 5]])
    )
    scores = dp.Detector.fit(benign, attacked).score([*benign, *attacked])
    assert list(scores > 0.5) == [False, False, True, True]


def test_a_lineage_has_one_larger_change_and_stays_near_it():
    generator = np.random.default_rng(0)
    seed = generator.integers(0, 256, (20, 20, 1), np.uint8)
    tests = [mutations.Test(seed, seed, 0)]
    for _ in range(150):
        tests += mutations.mutate(
            [tests[-1], tests[generator.integers(len(tests))]], "image", generator
        )
    assert max(len(test.steps) for test in tests) > 10
    for test in tests:
        larger = sum(step in mutations.ONCE["image"] for step in test.steps)
        gap = np.abs(test.given.astype(int) - test.anchor) / 255
        assert larger <= 1 and (larger or test.anchor is seed)
        assert (gap > 0).mean() < 0.02 or gap.max() < 0.3


def test_guided_testing_keeps_only_tests_that_add_coverage():
    """A trace is the clip's loudness in four parts. The seeds keep to the middle of the grid."""

    def points(clips):
        parts = np.abs(np.stack(clips)).reshape(len(clips), 4, -1).mean(axis=2)
        return torch.tensor(parts)[:, :, None]

    wave = np.float32(np.sin(np.arange(64) / 2))
    profiled = [points([level * wave for level in np.linspace(0.05, 0.9, 400)])]
    chain = dp.Chain.profile(nn.Identity(), profiled, 1, 120, states=lambda model, steps: steps)

    def run(clips):
        loud = np.abs(np.stack(clips)).max(axis=1) > 0.75
        return loud.astype(int), Sequences.of([t._codes for t in chain.trace(points(clips))])

    fuzzer = Fuzzer(chain._dtmc, run, [0.3 * wave, 0.45 * wave], "audio", "transitions", 0)
    at_first = fuzzer.progress()["btcov"]
    while fuzzer.calls < 1500:
        fuzzer.step(60)
    assert fuzzer.progress()["btcov"] > 10 * at_first > 0
    kept = [test.given for test in fuzzer.queue]
    reached = [
        chain.coverage(chain.trace(points(kept[:n])))["btcov"] for n in range(2, len(kept) + 1)
    ]
    assert (np.diff(reached) > 0).all() and reached[-1] == fuzzer.progress()["btcov"]
    assert set(fuzzer.nearest) == {(1, 1)} and len(fuzzer.distinct) > 1
    assert np.abs(fuzzer.nearest[1, 1][1].given).max() > 0.75


def test_a_training_model_is_traced_as_in_evaluation_and_left_as_it_was():
    torch.manual_seed(0)
    model, batch = nn.Sequential(nn.Dropout(0.5), nn.GRU(4, 8)), torch.rand(10, 3, 4)
    chain = dp.Chain.profile(nn.Sequential(model), [batch], np.int64(2), layer="0")
    assert [len(trace.states) for trace in chain.trace(batch)] == [10] * 3
    assert chain.coverage(chain.trace(batch))["btcov"] == 1 and model[0].training


def test_mistakes_with_a_chain_are_named():
    model, batch = nn.GRU(4, 8, batch_first=True), torch.rand(3, 10, 4)
    chain, other = (dp.Chain.profile(model, [batch], 2, m) for m in (5, 6))
    for mistake, message in (
        (lambda: chain.coverage(other.trace(batch)), "another chain"),
        (lambda: chain.trace(batch)[0].similarity(other.trace(batch)), "another chain"),
        (lambda: chain.trace(batch * np.nan), "NaN"),
        (lambda: chain.trace((batch, torch.arange(3))), "without labels"),
    ):
        with pytest.raises(dp.DlprioError, match=message):
            mistake()


@pytest.mark.parametrize(("packed", "lengths"), [(False, [2, 3, 3]), (True, [3, 3, 3])])
def test_square_ids_follow_the_layer_and_packed_lengths_stand(packed, lengths):
    class Reader(nn.Module):
        def __init__(self):
            super().__init__()
            self.words, self.rnn = nn.Embedding(5, 4), nn.GRU(4, 6)

        def forward(self, ids):
            words = self.words(ids)
            return self.rnn(nn.utils.rnn.pack_padded_sequence(words, [3] * 3) if packed else words)

    ids = torch.tensor([[1, 2, 3], [4, 1, 2], [0, 3, 4]])
    assert [len(t.states) for t in dp.Chain.profile(Reader(), [ids], 2).trace(ids)] == lengths
