"""The default cleanser with its shipped weights, on synthetic people and on the fixed cases."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from made_up_people import draw, filed

from facegraph import FaceGraphError
from facegraph.core.default import files
from facegraph.core.default.training.loop import train_default
from facegraph.core.folders import Scores
from facegraph.core.metrics import accepted
from facegraph.core.pipeline import decide
from facegraph.core.population import known_population
from facegraph.core.simulate import SCENARIOS, Noise, Pool, simulate
from facegraph.experiments.data import DataFolder
from facegraph.experiments.synthetic import synthetic_set


@pytest.fixture(scope="module")
def pool():
    return Pool(*filed(draw(80, 20)))


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_every_noise_rate(pool, scenario):
    case = simulate(pool, SCENARIOS[scenario])
    keep = accepted(decide(case.embeddings, case.label).decisions)
    assert np.mean(keep != case.signal) < (0.008 if scenario in ("light", "clean") else 0.02)


@pytest.mark.parametrize("seed", range(3))
def test_order_and_length_change_no_decision(pool, seed):
    case = simulate(pool, Noise(splits=0.1, duplicates=0.05), seed=seed)
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(case.label))
    scaled = case.embeddings * 2.0 ** rng.integers(-40, 40, (len(order), 1))
    before = case.embeddings.copy()
    plain = decide(case.embeddings, case.label).decisions.iloc[order].reset_index(drop=True)
    other = decide(scaled[order], case.label[order]).decisions
    columns = ["label", "keep", "reason", "new_label"]
    pd.testing.assert_frame_equal(plain[columns], other[columns])
    assert np.array_equal(before, case.embeddings)


def test_a_set_larger_than_the_sample_streams_from_disk(tmp_path):
    x, label, home = synthetic_set(200, 50, width=256)
    np.save(tmp_path / "x.npy", x)
    decisions = decide(np.load(tmp_path / "x.npy", mmap_mode="r"), label).decisions
    assert np.mean(decisions.keep != (home == label)) < 0.005
    assert np.mean(decisions.new_label.astype(str).replace("", "-1").astype(int) == home) > 0.98


def test_a_split_person_is_merged_and_not_dropped():
    x, label = filed(draw(30, 16))
    names = np.array([f"p{n:02}" for n in label], dtype=object)
    names[:10] = "p00 (2)"
    decisions, folders, *_ = decide(x, names)
    assert decisions.keep[:16].all()
    assert set(decisions.new_label[:16]) == {"p00"}
    assert folders.query("merged_into != ''").label.tolist() == ["p00 (2)"]


def test_a_flip_moves_home_unless_its_copy_is_there():
    x, label = filed(draw(30, 16))
    label[0] = 5
    decisions = decide(np.r_[x, x[[20]]], np.r_[label, 7]).decisions
    assert decisions.loc[0, ["keep", "reason", "new_label"]].tolist() == [
        False,
        "wrong person",
        "0",
    ]
    last = decisions.iloc[-1]
    assert (last.reason, last.new_label, last.duplicate_of) == ("wrong person", "", 20)
    assert decisions.keep[20]


def test_copies_of_a_stranger_do_not_outvote_the_owner():
    x, label = filed(draw(30, 6))
    copies = np.r_[draw(1, 1, seed=1)[0].repeat(20, 0), x[[0]]]
    decisions = decide(np.r_[x, copies], np.r_[label, [0] * 21]).decisions
    assert decisions.keep[:6].all()
    assert decisions.reason[180:].tolist() == ["wrong person"] * 20 + ["duplicate"]
    assert decisions.iloc[-1].duplicate_of == 0


def test_the_pictures_tell_a_degraded_copy_from_the_next_shot():
    x, label = filed(draw(30, 8))
    rng = np.random.default_rng(0)
    photo = np.r_[np.arange(len(x)), 0, -1]
    near = x[[0, 8]] + 0.04 * rng.standard_normal((2, 128))
    size = np.r_[np.ones(len(x)), 2, 2]
    result = decide(
        np.r_[x, near],
        np.r_[label, 0, 1],
        same_photo=lambda i, j: photo[i] == photo[j],
        preference=size,
    )
    assert result.decisions.query("reason == 'duplicate'").duplicate_of.to_dict() == {0: len(x)}


def test_very_similar_photos_of_one_person_are_no_garbage_class():
    x = draw(40, 12)
    x[0] = x[0, 0] + 0.35 * (x[0] - x[0].mean(0))
    assert accepted(decide(*filed(x)).decisions)[:12].all()


@pytest.mark.parametrize(("rival", "close"), [(4, False), (11, True), (12, True)])
def test_two_groups_of_near_equal_size_are_listed(rival, close):
    x, label = filed(draw(30, 12))
    decisions, folders, *_ = decide(np.r_[x, draw(1, rival, 1)[0]], np.r_[label, [0] * rival])
    both = decisions[decisions.label == "0"]
    assert ("too close" in folders.review[0]) == close
    assert ((both.score - 0.5).abs().median() < 0.35) == close
    assert {both.keep[:12].mean().round(), both.keep[12:].mean().round()} == {0, 1}


def test_the_pieces_of_a_huge_folder_agree_on_one_person():
    x, label = filed(draw(20, 12))
    pair = draw(2, 1300, seed=1).reshape(-1, 128)
    decisions = decide(np.r_[pair, pair[:1], x], np.r_[[99] * 2601, label]).decisions
    shares = sorted(accepted(decisions)[:2600].reshape(2, -1).mean(1))
    assert shares[0] < 0.03 and shares[1] > 0.95
    assert decisions.duplicate_of[2600] == 0


def test_one_folder_needs_a_named_embedder():
    x = np.r_[draw(1, 14)[0], draw(6, 1, seed=1)[:, 0]]
    with pytest.raises(FaceGraphError, match="--embedder sface"):
        decide(x, ["a"] * 20)
    keep = decide(x, ["a"] * 20, embedder="sface").decisions.keep
    assert keep.tolist() == [True] * 14 + [False] * 6
    with pytest.raises(FaceGraphError, match="128"):
        decide(np.c_[x, x], ["a"] * 20, embedder="sface")
    assert "little to calibrate on" in decide(*filed(draw(3, 10))).notes[0]


@pytest.mark.parametrize("seed", range(30))
def test_odd_inputs_give_consistent_rows(seed):
    rng = np.random.default_rng(seed)
    n, width = int(rng.integers(0, 60)), int(rng.choice([2, 5, 128, 600]))
    x = rng.standard_normal((int(rng.choice([1, 3, 60])), width))
    x = x[(picks := rng.integers(len(x), size=n))].astype(
        rng.choice(["f2", "f4", ">f4", "f8", "i1"])
    )
    broken = rng.random(n) < 0.1
    x[broken] = rng.choice([0, np.nan, np.inf]) if x.dtype.kind == "f" else 0
    try:
        d = decide(x, np.where(rng.random(n) < 0.6, picks % 3, rng.integers(12, size=n))).decisions
    except FaceGraphError as error:
        assert "calibrate" in str(error) or "no more alike" in str(error)
        return
    assert len(d) == n
    assert (d.reason[broken] == "invalid embedding").all()
    assert d.score.between(0, 1).all()
    assert (d.keep == d.reason.isin(["kept", "too few to judge"])).all()
    assert (d.new_label[d.keep] != "").all()
    assert (d.new_label[~d.keep & (d.reason != "wrong person")] == "").all()


def test_training_learns_and_its_weights_load(pool, tmp_path):
    junk = Pool(np.r_[pool.embeddings, draw(1, 60, 1)[0]], np.r_[pool.person, [-1] * 60])
    files.save(train_default([junk], steps=100, device="cpu"), tmp_path / "w.safetensors")
    case = simulate(Pool(*filed(draw(40, 20, seed=2))))
    keep = decide(case.embeddings, case.label, method=tmp_path / "w.safetensors").decisions.keep
    assert np.mean(keep != case.signal) < 0.05


def test_the_core_imports_nothing_around_it():
    script = "import sys, facegraph.core.pipeline, facegraph.core.paper; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    ours = {name.split(".")[1] for name in loaded if name.startswith("facegraph.")}
    assert ours <= {
        "core",
        "arrays",
        "embedder_names",
        "errors",
        "files",
        "memory",
        "progress",
        "reasons",
        "threads",
    }
    assert known_population("dlib") is None


# CelebA folders that the cases count as one person, and whose pictures show two (model-labelled).
TWO_PEOPLE = ["02173", "03148", "07223", "00103"]


@pytest.mark.parametrize("embedder", ["sface", "dlib"])
def test_the_fixed_cases(shared, embedder):
    data = DataFolder(shared / "data")
    given = pd.read_csv(shared / "data/cases/reference.csv").query("embedder == @embedder")
    given = given[given.case != "vggface2.small"].set_index("case")
    for name in given.index:
        case, table = data.case(name, embedder)
        keep = accepted(decide(case.embeddings, case.label).decisions)
        scored = ~table.person.isin(TWO_PEOPLE).to_numpy()
        given.loc[name, "default"] = 100 * np.mean((keep != case.signal)[scored])
        assert set(case.label[keep]) >= set(case.label[case.signal])
    noisy = given.dropna(subset="best_rule")
    assert noisy.default.mean() < 0.45 * noisy.best_rule.mean()
    assert (noisy.default <= noisy.best_rule + 0.05).all()
    assert (given.default[["celeba.clean", "vggface2.clean", "cfp.clean"]] < [0.3, 0.3, 1]).all()


@pytest.mark.parametrize("scatter", [0.3, 0.7, 1.0])
def test_one_plain_stranger_in_a_clean_set_goes(scatter):
    rng = np.random.default_rng(0)
    label = np.arange(20).repeat(12)
    person = np.r_[20, label[1:]]
    x = rng.standard_normal((21, 128))[person] + scatter * rng.standard_normal((240, 128))
    assert decide(x, label).decisions.keep.tolist() == [False] + [True] * 239


def test_a_folder_of_known_junk_is_dropped_even_alone():
    junk = known_population("sface").junk[0].numpy()
    x = junk + 0.04 * np.random.default_rng(0).standard_normal((12, 128))
    assert set(decide(x, ["a"] * 12, embedder="sface").decisions.reason) == {"garbage class"}


@pytest.mark.parametrize("scatter", [0.02, 0.1])
def test_an_embedder_with_tight_clusters_makes_no_copies(scatter):
    rng = np.random.default_rng(0)
    label = np.arange(20).repeat(10)
    person = np.where(np.arange(200) % 10 < 3, 20 + np.arange(200), label)
    x = rng.standard_normal((220, 128))[person] + scatter * rng.standard_normal((200, 128))
    decisions = decide(np.r_[x, x[[5]]], np.r_[label, 0]).decisions
    assert decisions.keep.tolist() == [*(person == label), False]


def test_one_huge_folder_is_not_calibrated_against_itself():
    x = np.r_[draw(1, 2400)[0], draw(600, 1, seed=1)[:, 0]]
    with pytest.raises(FaceGraphError, match="nothing to calibrate"):
        decide(x, ["a"] * 3000)
    keep = accepted(decide(x, ["a"] * 3000, embedder="sface").decisions)
    assert np.mean(keep != (np.arange(3000) < 2400)) < 0.02


@pytest.mark.parametrize("folders", [2, 4])
def test_one_person_in_several_folders_is_nothing_to_calibrate_on(folders):
    x, label = draw(1, 60)[0], np.arange(60) % folders
    with pytest.raises(FaceGraphError, match="nothing to calibrate"):
        decide(x, label)
    decisions = decide(x, label, embedder="sface").decisions
    assert decisions.keep.mean() > 0.95


@pytest.mark.parametrize("embedder", [None, "sface"])
@pytest.mark.parametrize("ways", [3, 5])
def test_a_person_with_many_folders_is_no_garbage(pool, ways, embedder):
    case = simulate(pool, SCENARIOS["web"])
    own = np.flatnonzero(case.label == np.bincount(case.label, case.signal).argmax())
    label = case.label.copy()
    label[own] = 100 + np.arange(len(own)) % ways
    decisions = decide(case.embeddings, label, embedder=embedder).decisions.iloc[own]
    assert decisions.keep[case.signal[own]].mean() > 0.9


def test_a_method_of_your_own_may_use_gradients():
    x, label, _ = synthetic_set(20, 8, width=128)

    def nudged(folders):
        logit = torch.zeros(len(x), requires_grad=True)
        (logit * folders.load(slice(None))[:, 0]).sum().backward()
        return Scores((logit.grad > 0).float().numpy(), np.zeros(len(folders)))

    assert (decide(x, label, method=nudged, reconcile=False).decisions.keep == (x[:, 0] > 0)).all()
