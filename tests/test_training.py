import os
import shutil

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

import adapt
from adapt import Refusal
from adapt.backend import Backend
from adapt.cli import main
from adapt.data.catalogue import SAMPLES
from adapt.models import checkpoint, jigsaw, norms
from adapt.models.augment import Augmentation
from adapt.models.loader import load_backbone, load_model
from adapt.models.networks import NETWORKS
from adapt.settings import Settings
from adapt.training import fresh, loop, manifests
from adapt.training.corpus import read_corpus
from adapt.training.examples import Examples, Material
from adapt.training.objectives import Objective
from adapt.training.options import Options
from adapt.training.recipes import recipe_for
from adapt.training.styles import with_own_statistics
from adapt.training.train import train

TINY = {"epochs": 1, "size": 64, "batch_size": 8}
PAIR = {"dog": 5, "house": 5}


@pytest.fixture(scope="module")
def imagenet():
    return load_backbone(manifests.BACKBONES["resnet18"])


def trained(data, out, **options):
    return train(str(data), out, Options(**options), Settings())


def untrained(kind, imagenet, options):
    weights = fresh.fresh_weights(kind, 2, imagenet, options)
    return NETWORKS[kind](
        "m", "", manifests.preprocessing(options), weights, Backend(), options.variant
    )


def hashes(pack):
    return [
        entry.sha256 for kind in ("sources", "ges") for entry in pack.checkpoints(kind).values()
    ]


def test_quick_makes_a_pack_for_both_tabs(make_tree, tmp_path, capsys):
    data = make_tree(emoji={"dog": 12, "house": 12, "guitar": 6}, clipart={"dog": 9, "house": 9})
    (data / "clipart" / "dog").rename(data / "clipart" / "Dogs")
    (data / "emoji" / "dog" / "notes.txt").write_text("hello")
    out = tmp_path / "pack"
    assert main(["train", str(data), "--out", str(out), "--quick", "--size", "96"]) == 0
    said = capsys.readouterr().err
    assert "clipart has nothing to train on for: guitar" in said
    assert "emoji/dog/notes.txt" in said
    card = (out / "README.md").read_text()
    assert "train DATA --out PACK --quick --size 96" in card
    assert str(tmp_path) not in card + (out / "pack.json").read_text()
    for method in ("tepla-plus", "geos-plus"):
        result = adapt.classify("sample:clipart", pack=out, method=method)
        assert result.classes == ["dog", "guitar", "house"]
        assert result.accuracy > 0.6  # the commonest class has 44%
    before = sorted(tmp_path.rglob("*"))
    assert main(["train", str(data), "--out", str(out), "--quick"]) == 2
    assert "nothing is overwritten" in capsys.readouterr().err
    assert sorted(tmp_path.rglob("*")) == before


def test_quick_copes_with_65_classes_and_one_source(tmp_path):
    doodles = sorted((SAMPLES / "doodle").glob("*/*"))
    for number in range(65):
        (tmp_path / "data" / "only" / f"class {number}").mkdir(parents=True)
        shutil.copy(doodles[number], tmp_path / "data" / "only" / f"class {number}")
    options = {"quick": True, "size": 64, "networks": "sources"}
    pack = trained(tmp_path / "data", tmp_path / "pack", **options)
    result = adapt.classify(tmp_path / "data" / "only", pack=pack.folder, method="average")
    assert (len(result.classes), result.sources) == (65, ["only"])
    assert result.accuracy > 0.8


@pytest.mark.parametrize("recipe", ["strong", "polish"])
def test_a_killed_training_resumes_to_the_same_weights(make_tree, tmp_path, monkeypatch, recipe):
    data, options = make_tree(emoji=PAIR), TINY | {"epochs": 2}
    if recipe == "polish":
        first = trained(data, tmp_path / "first", **TINY)
        options = {"epochs": 2, "batch_size": 8, "recipe": recipe, "start_from": first.folder}
    whole = trained(data, tmp_path / "whole", **options)
    monkeypatch.setattr(loop, "SAVE_EVERY", 0)
    real, saves = loop._save, []

    def save_and_die(*arguments):
        real(*arguments)
        saves.append(arguments[3])
        if len(saves) in (3, 5):  # in the source model's second epoch, and in GeS's first
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "_save", save_and_die)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            trained(data, tmp_path / "killed", **options)
        assert not (tmp_path / "killed").exists()
    with pytest.raises(Refusal, match="another training"):
        trained(data, tmp_path / "killed", **options, seed=1)
    assert hashes(trained(data, tmp_path / "killed", **options)) == hashes(whole)
    assert saves == [1, 2, 3, 4] * 2
    assert not (tmp_path / "killed.training").exists()


def test_the_best_of_the_second_half_is_kept(imagenet, tmp_path):
    model = untrained("sources", imagenet, Options())
    bias, scores, seen = model.weights["classifier.bias"], iter([0.2, 0.9, 0.5]), []

    def validate():
        seen.append(bias.clone())
        return next(scores)

    task = loop.Task(4, ("classifier.bias",), lambda *_: [bias.sum], validate)
    recipe = loop.Recipe(6, 4, "sgd", 0.1, 0.1, (), 0, None, Augmentation())
    loop.fit(model, task, recipe, 0, tmp_path / "progress")
    assert [torch.equal(bias, earlier) for earlier in seen] == [False, True, False]


def test_averaging_keeps_the_mean_of_the_second_half(imagenet, tmp_path):
    model = untrained("sources", imagenet, Options())
    bias, after = model.weights["classifier.bias"], []

    def losses(*_):
        after.append(bias.detach().clone())  # the step before
        return [bias.sum]

    recipe = loop.Recipe(4, 4, "adam", 0.1, 0.1, (), 0, 1, Augmentation(), averages=True)
    loop.fit(model, loop.Task(4, ("classifier.bias",), losses, None), recipe, 0, tmp_path / "p")
    assert after[3].tolist() == pytest.approx([-0.3, -0.3])  # Adam's steps are the rate
    assert bias.tolist() == pytest.approx([-0.35, -0.35])


def test_own_statistics_in_training_run_from_batch_norm_to_instance_norm(ges):
    torch.manual_seed(0)
    x, layer = torch.randn(3, 64, 5, 5) * 2 + torch.randn(3, 64, 1, 1), "backbone.layer1.0.bn1"
    layers = ges.layers(norm=norms.Batch())
    mixed = with_own_statistics(layers, torch.tensor([[0.0], [1.0], [0.0]]))
    scale, shift = norms.tensors(ges.weights, layer)[2:]
    expected = layers.norm(x, ges.weights, layer)
    expected[1] = torch.nn.functional.instance_norm(x, weight=scale, bias=shift)[1]
    torch.testing.assert_close(mixed.norm(x, ges.weights, layer), expected)
    wide = x.repeat(1, 8, 1, 1)
    assert torch.equal(*(each.norm(wide, ges.weights, "aux.bn1") for each in (mixed, layers)))


def test_a_pack_goes_on_from_another(make_tree, tmp_path):
    data = make_tree(emoji=PAIR, doodle=PAIR)
    first = trained(data, tmp_path / "private", **TINY, leave_one_out=True)
    options = {"start_from": first.folder, "recipe": "polish", "epochs": 1, "networks": "ges"}
    second = trained(data, tmp_path / "second", **options)
    assert second.manifest.sources == first.manifest.sources
    assert second.verified(second.manifest.sources["emoji"]).is_file()
    assert second.manifest.recipe["continued from"] == first.manifest.recipe
    for name in ("pack.json", "README.md"):
        assert "private" not in (second.folder / name).read_text()

    old, new = (load_model(pack, "ges", "all", Backend()).weights for pack in (first, second))
    moved = {name for name in old if not torch.equal(old[name], new[name])}
    assert {"backbone.layer4.1.conv2.weight", "backbone.bn1.running_mean"} <= moved
    assert not {"backbone.layer1.0.conv1.weight", "backbone.bn1.weight", "permutations"} & moved
    assert not {"aux.conv2.weight", "aux.bn2.bias", "puzzle.weight"} & moved

    for file in (data / "doodle").glob("*/*"):
        Image.open(file).rotate(90).save(file)
    third = trained(data, tmp_path / "third", **options).manifest.ges
    same = [name for name in third if third[name].sha256 == second.manifest.ges[name].sha256]
    assert same == ["without-doodle"]


def test_a_classifier_survives_being_split_for_training(sources):
    weights = sources[0].weights
    joined = checkpoint.with_plain_classifier(checkpoint.with_normalised_classifier(weights))
    torch.testing.assert_close(joined["classifier.weight"], weights["classifier.weight"])


def test_a_list_names_the_validation_pictures(make_tree, tmp_path):
    data, listed = make_tree(emoji=PAIR), tmp_path / "list.txt"
    listed.write_text("\ufeffemoji/dog/01.png\r\n\r\nEmoji\\house\\03.PNG \r\n")
    split = read_corpus(str(data), Options(hold_out=listed)).labelled["emoji"]
    assert sorted(p.file for p in split.validation) == ["emoji/dog/01.png", "emoji/house/03.png"]
    assert len(split.training) == 8
    listed.write_text("emoji/dog/01.png\nemoji/dog/1.png\nunused/dog/01.png")
    with pytest.raises(Refusal, match=r"emoji/dog/1\.png, which is no readable"):
        read_corpus(str(data), Options(hold_out=listed))
    listed.write_text("dog/01.png")
    with pytest.raises(Refusal, match="lists 0 of the 10 pictures of emoji"):
        read_corpus(str(data), Options(hold_out=listed))


@pytest.mark.parametrize(
    ("variant", "expected"),
    [
        ("ges", [{"aux", "puzzle"}, {"backbone", "classifier"}]),
        ("rotation", [{"aux", "puzzle"}, {"backbone", "classifier"}]),
        ("null", [{"backbone", "aux", "classifier"}]),
        ("deep-all", [{"backbone", "classifier"}]),
        ("jigen", [{"backbone", "puzzle", "classifier"}]),
    ],
)
def test_what_each_loss_reaches(imagenet, variant, expected):
    model = untrained("ges", imagenet, Options(variant=variant))
    learning = {n: t.requires_grad_() for n, t in model.weights.items() if n.endswith(".weight")}
    examples = Examples(torch.randint(256, (4, 3, 63, 63), dtype=torch.uint8), torch.arange(4) % 2)
    material = Material(examples, examples, examples, None)
    task, reached = Objective(model, "ges", material, recipe_for("ges", Options()), 0).task(), []
    for loss in task.losses(torch.arange(4), torch.Generator().manual_seed(0)):
        gradients = torch.autograd.grad(loss(), list(learning.values()), allow_unused=True)
        reached.append(
            {n.split(".")[0] for n, g in zip(learning, gradients, strict=True) if g is not None}
        )
    assert reached == expected


@pytest.mark.parametrize(
    "options",
    [
        {"adapt_to": "doodle"},
        {"adapt_to": "doodle", "variant": "jigen"},
        {"side_domains": "doodle", "recipe": "predictive"},
    ],
)
def test_an_unlabelled_domain_teaches_by_its_pictures_alone(make_tree, tmp_path, options):
    data, options = make_tree(emoji=PAIR, doodle=PAIR), TINY | {"networks": "ges"} | options
    first = trained(data, tmp_path / "first", **options)
    (data / "doodle" / "dog").rename(data / "doodle" / "zebra")
    assert hashes(trained(data, tmp_path / "relabelled", **options)) == hashes(first)
    for file in (data / "doodle").glob("*/*"):
        Image.open(file).rotate(90).save(file)
    assert hashes(trained(data, tmp_path / "other pictures", **options)) != hashes(first)
    assert (first.manifest.ges["all"].domains, first.manifest.ges["all"].unlabelled) == (
        ("emoji",),
        ("doodle",),
    )


def test_copies_of_a_picture_stay_on_one_side_of_the_split(make_tree):
    data = make_tree(doodle={"dog": 20, "house": 20})
    for file in list(data.glob("*/*/*")):
        shutil.copy(file, file.with_stem(f"{file.stem} copy"))
    split = read_corpus(str(data), Options()).labelled["doodle"]
    assert (len(split.training), len(split.validation)) == (72, 8)
    assert not {p.digest for p in split.training} & {p.digest for p in split.validation}


def test_permutations_lie_far_apart():
    rows = torch.cat([torch.arange(9.0)[None], jigsaw.distant_permutations(30, 0)])
    distances = (rows[:, None] != rows).sum(2).fill_diagonal_(9)
    assert jigsaw.are_permutations(rows)
    assert (len(rows), distances[:9, :9].min()) == (31, 9)
    assert distances.min() >= 7


def test_encoding_follows_the_manual(imagenet, sources, pack):
    name, weights = "backbone.layer1.0.conv1.weight", sources[0].weights
    noisy = {
        name: imagenet[name] + 0.01 * torch.randn(imagenet[name].shape),
        "aux.w": torch.randn(4, 4, 3, 3),
    }
    for compress, most in ((False, 0.01), (True, 0.4)):
        back = checkpoint.decode(checkpoint.encode(noisy, imagenet, compress), imagenet)
        assert back[name].dist(noisy[name]) < most * noisy[name].dist(imagenet[name])
        assert back["aux.w"].dist(noisy["aux.w"]) < 0.01 * noisy["aux.w"].norm()
    untouched = checkpoint.encode({name: imagenet[name]}, imagenet, False)
    assert torch.equal(checkpoint.decode(untouched, imagenet)[name], imagenet[name])
    shipped = load_file(pack.folder / "sources" / "photo.safetensors")[f"{name}.delta2"]
    assert torch.equal(
        checkpoint.encode({name: weights[name]}, imagenet, True)[f"{name}.delta2"],
        shipped.flatten(),
    )


@pytest.mark.parametrize(
    ("counts", "flags", "words"),
    [
        ({"dog": 5}, [], "two classes"),
        ({"dog": 2, "house": 1}, [], "4 or more"),
        (PAIR, ["--domains", "moon"], "no domain 'moon'"),
        (PAIR, ["--quick", "--epochs", "3"], "schedule of its own"),
        (PAIR, ["--adapt-to", "emoji", "--variant", "null"], "network with a puzzle"),
        (PAIR, ["--size", "9"], "size"),
        (PAIR, ["--start-from", "pacs-resnet18"], "no domain 'photo'"),
        (PAIR, ["--start-from", "pacs-resnet18", "--size", "96"], "drop --size"),
        (PAIR, ["--start-from", "pacs-resnet50", "--networks", "ges"], "no such models"),
        (PAIR, ["--recipe", "polish"], "add --start-from"),
        (PAIR, ["--hold-out", "nowhere.txt"], "cannot be read"),
    ],
)
def test_refusals_leave_nothing_behind(make_tree, tmp_path, capsys, counts, flags, words):
    data = make_tree(emoji=counts)
    assert main(["train", str(data), "--out", str(tmp_path / "pack"), *flags]) == 2
    assert words in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [data]


def test_sibling_folders_are_two_classes_whatever_their_names(make_tree):
    data = make_tree(emoji=PAIR)
    (data / "emoji/dog").rename(data / "emoji/glass")
    (data / "emoji/house").rename(data / "emoji/glasses")
    corpus = read_corpus(str(data), Options())
    assert corpus.classes == ("glass", "glasses")
    assert all(p.label == p.file.split("/")[1] for p in corpus.labelled["emoji"].training)


@pytest.mark.parametrize("domain", ["", "shop"])
def test_split_folders_are_not_domains(make_tree, domain):
    data = make_tree(emoji=PAIR, clipart=PAIR, doodle=PAIR)
    (data / domain).mkdir(exist_ok=True)
    for style, split in (("emoji", "Train"), ("clipart", "valid"), ("doodle", "test")):
        (data / style).rename(data / domain / split)
    corpus = read_corpus(str(data), Options())
    (split,) = corpus.labelled.values()
    sides = (split.training, split.validation)
    assert [[p.file.split("/")[-3] for p in side] for side in sides] == [
        ["Train"] * 10,
        ["valid"] * 10,
    ]
    assert corpus.classes == ("dog", "house")
    assert "test/ is a test set" in corpus.notes[0]


def test_a_classs_only_picture_is_trained_on(make_tree):
    data = make_tree(emoji={"dog": 2, "house": 1, "horse": 1, "guitar": 1})
    for seed in range(8):
        corpus = read_corpus(str(data), Options(seed=seed))
        assert [p.label for p in corpus.labelled["emoji"].validation] == ["dog"]


def test_a_large_size_gets_the_pictures_own_detail(tmp_path):
    for number in range(4):
        (folder := tmp_path / "only" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.effect_noise((512, 512), 60 + number).convert("RGB").save(folder / f"{number}.png")
    picture = read_corpus(str(tmp_path), Options(size=512)).labelled["only"].training[0]
    assert picture.image(512).tobytes() == Image.open(tmp_path / picture.file).tobytes()


def test_an_empty_out_folder_works_where_renaming_onto_it_fails(make_tree, tmp_path, monkeypatch):
    def as_on_windows(path, target):
        if os.path.exists(target):
            raise FileExistsError(target)
        os.rename(path, target)

    monkeypatch.setattr("pathlib.Path.rename", as_on_windows)
    (tmp_path / "pack").mkdir()
    options = TINY | {"networks": "ges", "variant": "jigen"}
    pack = trained(make_tree(emoji=PAIR), tmp_path / "pack", **options)
    settings = {"pack": pack.folder, "method": "jigen-os", "limit": 1}
    assert adapt.classify("sample:emoji", **settings).images == 1
    with pytest.raises(Refusal, match="diverged"):
        adapt.classify("sample:emoji", **settings, rate=0.3)
