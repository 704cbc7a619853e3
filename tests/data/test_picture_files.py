import io
import os
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from xnn_data import DataError, is_input, load_dataset, load_split, read_picture, write_pgm
from xnn_data.pictures.pgm import parse_pgm

gaps = st.sampled_from([b" ", b"\n", b"\r\n", b"\t ", b"\n# 12 34\n#\n", b"# note\r"])


def encoded(image, form="PNG", **options):
    buffer = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(
        buffer, form, **options
    )
    return buffer.getvalue()


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.sampled_from([1, 11, 255, 256, 65535]), st.booleans(), st.data())
def test_pgm_gives_level_over_maxval_and_refuses_a_lost_pixel(maxval, plain, draw):
    height, width = draw.draw(st.tuples(st.integers(1, 4), st.integers(1, 4)))
    level = st.integers(0, maxval) | st.sampled_from([min(b, maxval) for b in b"\t\n\r #"])
    levels = draw.draw(st.lists(level, min_size=height * width, max_size=height * width))
    header = b"P2" if plain else b"P5"
    header += b"".join(draw.draw(gaps) + b"%d" % size for size in (width, height, maxval))
    if plain:
        pixels = [draw.draw(gaps) + b"%d" % value for value in levels]
    else:
        header += draw.draw(st.sampled_from([b" ", b"\n", b"\r"]))
        pixels = [value.to_bytes(1 + (maxval > 255)) for value in levels]
    found = parse_pgm("a.pgm", header + b"".join(pixels))
    np.testing.assert_allclose(found, np.reshape(levels, (height, width)) / maxval, rtol=1e-6)
    with pytest.raises(DataError, match=r"cut.short"):
        parse_pgm("a.pgm", header + b"".join(pixels[:-1]))


@pytest.mark.parametrize("content", [b"P5\r\n2 1\r\n255\r\n\n\xff", b"P5 2 1 255\n\n\xff\n"])
def test_pgm_line_ends_do_not_shift_the_pixels(content):
    np.testing.assert_allclose(parse_pgm("a.pgm", content), [[10 / 255, 1]])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"P2 1 1 9 10", "above its maxval"),
        (b"P2 1 1 9 -1", "not a whole number"),
        (b"P2 1 1 0 0", "impossible"),
        (b"P5 1 1 255 abc", "too long"),
        (b"P5 99999 99999 255 a", "over the limit"),
    ],
)
def test_bad_pgm(content, cause):
    with pytest.raises(DataError, match=cause):
        parse_pgm("a.pgm", content)


def test_pillow_reads_what_write_pgm_writes(tmp_path, images):
    for picture in (images[0], images[0] / 255, np.asfortranarray(images[0])):
        write_pgm(tmp_path / "a.pgm", picture)
        # Given a path, Pillow would map the file, and Windows then refuse to rewrite it.
        image = Image.open(io.BytesIO((tmp_path / "a.pgm").read_bytes()))
        np.testing.assert_array_equal(image, images[0])
    with pytest.raises(ValueError, match="from 0 to 1"):
        write_pgm(tmp_path / "a.pgm", np.array([[-0.5]]))


@pytest.mark.parametrize(
    ("form", "mode"),
    [("PNG", mode) for mode in ("L", "LA", "P", "RGB", "RGBA", "I;16")]
    + [("PPM", "L"), ("PPM", "RGB"), ("PPM", "I;16"), ("BMP", "RGB"), ("TIFF", "L"), ("GIF", "L")],
)
def test_a_picture_has_the_same_bits_in_every_format(write, images, form, mode):
    deep = Image.fromarray(images[0].astype(np.uint16) * 257)
    image = deep if mode == "I;16" else Image.fromarray(images[0]).convert(mode)
    found = read_picture(write("a.png", encoded(image, form)))
    np.testing.assert_array_equal(found, (images[0] / 255).astype(np.float32), strict=True)


def test_exif_rotation_is_applied(write):
    upright = np.zeros((16, 32), np.uint8)
    upright[:8, :8] = 255
    exif = Image.Exif()
    exif[0x0112] = 6  # To be turned clockwise.
    path = write("a.jpg", encoded(np.rot90(upright), "JPEG", exif=exif, quality=95))
    np.testing.assert_allclose(read_picture(path), upright / 255, atol=0.05)


@pytest.mark.parametrize(("ink", "expected"), [(0, [[1, 0]]), (255, [[0, 1]])])
def test_transparency_gets_a_contrasting_ground(write, ink, expected):
    canvas = np.array([[[ink] * 3 + [0], [ink] * 3 + [255]]], np.uint8)
    assert read_picture(write("a.png", encoded(canvas))).tolist() == expected


def test_a_cut_png_is_named(write, images):
    with pytest.raises(DataError, match=r"a\.png: .*cut-short"):
        read_picture(write("a.png", encoded(images[0])[:60]))


@pytest.fixture
def scans(write, images, labels):
    """The names of the twelve pictures, written to one folder."""
    names = [f"down loads/scan{number}_{label}.PNG" for number, label in enumerate(labels)]
    for name, image in zip(names, images, strict=True):
        write(name, encoded(image))
    return names


@pytest.mark.parametrize(
    "spell",
    [
        "\n".join,
        lambda names: "\ufeff" + " \r\n".join(names).replace("/", "\\") + "\r\n\r\n",
        lambda names: "My scans\n\n# one.png\n" + "\r".join(f'"{name}"' for name in names),
    ],
)
def test_lists_as_people_save_them(write, scans, assert_holds, spell):
    path = write("scans.txt", spell(scans))
    assert_holds(load_dataset(path, label_field=1))
    assert_holds(load_dataset(path), None)


@pytest.mark.parametrize("separator", [" ", "\t", ",", "; "])
def test_a_list_can_carry_labels(write, scans, labels, assert_holds, separator):
    lines = [f"{name}{separator}{label}" for name, label in zip(scans, labels, strict=True)]
    assert_holds(load_dataset(write("scans.csv", "\n".join([f"file{separator}label", *lines]))))


def test_a_missing_file_is_named_with_its_line(write, scans):
    with pytest.raises(DataError, match=r"a\.list: line 3 names nowhere\.pgm"):
        load_dataset(write("a.list", f"{scans[0]}\n\nnowhere.pgm\n"))


def test_labels_from_names(tmp_path, scans, labels, assert_holds):
    folder = tmp_path / "down loads"
    assert_holds(load_dataset(folder, label_field=-1))
    assert_holds(load_dataset(folder, label_word="N1"), [0, 1] + [0] * 8 + [1, 1])
    assert_holds(load_dataset(folder, label_word="down"), [0] * 12)
    with pytest.raises(DataError, match=r"scan0_7\.PNG: has no field 2"):
        load_dataset(folder, label_field=2)
    with pytest.raises(DataError, match="has no labels"):
        load_dataset(folder, labelled=True)


@pytest.mark.parametrize(
    "spell",
    [
        lambda pairs: "\n".join(f"{label}.0" for _, label in pairs),
        lambda pairs: ", ".join(str(label) for _, label in pairs),
        lambda pairs: "digit\r\n" + "\r\n".join(str(label) for _, label in pairs) + "\r\n\r\n",
        lambda pairs: "Id,Label\n" + "".join(f"{i},{pair[1]}\n" for i, pair in enumerate(pairs)),
        lambda pairs: "file;digit\n" + "".join(f"{name};{label}\n" for name, label in pairs[::-1]),
        lambda pairs: "class,id\n" + "".join(f"{y},{name[11:-4]}\n" for name, y in pairs[::-1]),
        lambda pairs: "".join(f"{name[11:]} {label}\n" for name, label in pairs[::-1]),
    ],
)
def test_label_files(write, tmp_path, scans, labels, assert_holds, spell):
    path = write("answers.txt", spell(list(zip(scans, labels, strict=True))))
    assert_holds(load_dataset(tmp_path / "down loads", path))


@pytest.mark.parametrize(
    ("content", "cause"),
    [("1\n2\n", "2 labels for 12"), ("scan0_7.png,1\nb.png,2\n", "no label.*scan1_2")],
)
def test_label_files_that_do_not_fit(write, tmp_path, scans, content, cause):
    with pytest.raises(DataError, match=f"answers.txt: .*{cause}"):
        load_dataset(tmp_path / "down loads", write("answers.txt", content))


def test_one_folder_a_class_among_litter(write, tmp_path, images):
    for name in ("10/a.png", "2/more/b.png", "2/._b.png", "__MACOSX/2/b.png", ".cache/c.png"):
        write(f"set/{name}", encoded(images[0]))
    for name in (".DS_Store", "2/Thumbs.db", "README.txt"):
        write(f"set/{name}", "litter")
    assert load_dataset(tmp_path / "set").y.tolist() == [2, 10]
    assert load_dataset(tmp_path).y.tolist() == [2, 10]
    write("set/stray.png", encoded(images[0]))
    with pytest.raises(DataError, match=r"stray\.png: has no class"):
        load_dataset(tmp_path / "set")
    assert len(load_dataset(tmp_path / "set", labelled=False)) == 3


def test_train_and_test_folders_are_parts_with_labels_of_one_type(write, tmp_path, images):
    for folder in ("Train/3", unicodedata.normalize("NFD", "Train/é"), "test/3"):
        write(f"{folder}/a.png", encoded(images[0]))
    train, test = load_split(tmp_path)
    assert (train.y.tolist(), test.y.tolist()) == (["3", "é"], ["3"])


def test_a_train_among_vehicles_is_a_class(write, tmp_path, images):
    for folder in ("car", "train"):
        write(f"{folder}/a.png", encoded(images[0]))
    assert load_dataset(tmp_path).y.tolist() == ["car", "train"]


@pytest.mark.parametrize("odd", [0, 5])
def test_the_picture_of_another_size_is_named_or_redrawn(write, tmp_path, scans, images, odd):
    path = write(scans[odd], encoded(images[odd, :2]))
    with pytest.raises(DataError, match=f"^[^,]*{path.name}: is 7 wide and 2 high"):
        load_dataset(path.parent)
    data = load_dataset(path.parent, redraw=lambda picture: picture[:2])
    np.testing.assert_allclose(data.x[odd] * 255, images[odd, :2].ravel(), atol=1e-4)


@pytest.mark.parametrize(
    ("parts", "has_test"),
    [
        (["training_set", "test_set"], True),
        (["seg_train/seg_train", "seg_test/seg_test", "seg_pred"], True),
        (["TrainingData", "Testing Data", "ValidationData"], True),
        (["trainset", "testset"], True),
        (["train_data", "val_data"], False),
    ],
)
def test_parts_under_other_names(write, tmp_path, images, parts, has_test):
    for part in parts:
        for name in ("cat", "dog"):
            write(f"{part}/{name}/a.png", encoded(images[0]))
    train, test = load_split(tmp_path)
    assert (train.y.tolist(), test is not None) == (["cat", "dog"], has_test)


def test_classes_that_only_sound_like_parts(write, tmp_path, images):
    for folder in ("test_tube", "train_station"):
        write(f"{folder}/a.png", encoded(images[0]))
    assert load_dataset(tmp_path).y.tolist() == ["test_tube", "train_station"]


def test_which_files_are_inputs(write, tmp_path, images):
    picture, report = write("set/test/a/1.png", encoded(images[0])), write("set/report.html", "x")
    write("set/train/a/1.png", encoded(images[0]))
    listed = write("a.list", "set\\test\\a\\1.png\n")
    rows, labels = write("x_train.npy", "x"), write("y_train.npy", "y")
    link = os.link if os.name == "nt" else os.symlink  # there, a symbolic one needs a privilege
    link(labels, tmp_path / "link")
    for path, source in [
        *((picture, tmp_path / "set"), (picture, listed), (listed, str(listed))),
        *((labels, rows), (tmp_path / "link", rows), (tmp_path / "set/../a.list", listed)),
    ]:
        assert is_input(path, source)
    for source in (tmp_path / "set", listed, rows, "mnist", tmp_path / "absent", images):
        assert not is_input(report, source) and not is_input(tmp_path / "set/new.png", source)


@pytest.mark.parametrize("name", ["a.avif", "a.HEIC"])
def test_the_formats_of_phones(tmp_path, name):
    image = Image.linear_gradient("L").resize((64, 48)).convert("RGB")
    if name.endswith("HEIC"):
        pytest.importorskip("pillow_heif").from_pillow(image).save(tmp_path / name, quality=90)
    else:
        image.save(tmp_path / name, quality=90)
    expected = np.asarray(image.convert("L")) / 255
    np.testing.assert_allclose(read_picture(tmp_path / name), expected, atol=0.03)


@pytest.mark.parametrize("exif", [b"Exif\0\0junk", b"MM\0*\xff\xff\xff\xff", b"Exif\0\0II*\0\x08"])
def test_damaged_exif_is_passed_over(tmp_path, images, exif):
    Image.fromarray(images[0]).save(tmp_path / "a.png", exif=exif)
    np.testing.assert_allclose(read_picture(tmp_path / "a.png") * 255, images[0], atol=1e-4)
