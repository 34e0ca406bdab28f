import colorsys
import random

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps
from scipy import ndimage

import sporeling as ms
from sporeling.dataset import text as t
from sporeling.dataset import transforms as g
from sporeling.dataset import vision as v

IMAGE = np.random.default_rng(0).integers(20, 200, (8, 12, 3), np.uint8)
PILLOW = Image.fromarray(IMAGE)
VOCAB = t.Vocab.from_list(["un", "##aff", "##able", "中", "!"], ["[CLS]", "[UNK]"])


def each_pixel(function):
    return np.apply_along_axis(lambda pixel: function(*pixel), 2, IMAGE / 255)


def turned_hue(*rgb):
    hue, *rest = colorsys.rgb_to_hsv(*rgb)
    return colorsys.hsv_to_rgb((hue + 0.2) % 1, *rest)


PICTURES = [
    (v.HorizontalFlip(), IMAGE[:, ::-1]),
    (v.RandomVerticalFlip(1), IMAGE[::-1]),
    (v.CenterCrop((2, 4)), IMAGE[3:5, 4:8]),
    (v.Crop((1, 2), 3), IMAGE[1:4, 2:5]),
    (v.Pad((1, 2), 9), np.pad(IMAGE, [(2, 2), (1, 1), (0, 0)], constant_values=9)),
    (v.PadToSize((9, 14), (1, 0), padding_mode=v.Border.EDGE), np.pad(IMAGE, [(1, 0), (0, 2), (0, 0)], "edge")),
    (v.Resize(4, v.Inter.AREA), IMAGE.reshape(4, 2, 6, 2, 3).mean((1, 3))),
    (v.Resize((5, 17)), ndimage.zoom(IMAGE / 1, (5 / 8, 17 / 12, 1), order=1, grid_mode=True, mode="nearest")),
    (v.Rotate(90, expand=True), np.rot90(IMAGE)),
    (v.Affine(180, (0, 0), 1, 0), np.rot90(IMAGE, 2)),
    (v.RandomAffine(0, (0.25, 0.25)), np.pad(IMAGE, [(0, 0), (3, 0), (0, 0)])[:, :12]),
    (v.Perspective([[0, 0], [11, 0], [11, 7], [0, 7]], [[11, 0], [0, 0], [0, 7], [11, 7]]), IMAGE[:, ::-1]),
    (v.AdjustBrightness(1.5), ImageEnhance.Brightness(PILLOW).enhance(1.5)),
    (v.AdjustContrast(0.5), ImageEnhance.Contrast(PILLOW).enhance(0.5)),
    (v.AdjustSaturation(1.5), ImageEnhance.Color(PILLOW).enhance(1.5)),
    (v.AdjustSharpness(0.5), ImageEnhance.Sharpness(PILLOW).enhance(0.5)),
    (v.AdjustHue(0.2), 255 * each_pixel(turned_hue)),
    (v.AdjustGamma(2), IMAGE * (IMAGE / 255)),
    (v.Posterize(3), ImageOps.posterize(PILLOW, 3)),
    (v.Solarize(100), ImageOps.solarize(PILLOW, 100)),
    (v.Invert(), ImageOps.invert(PILLOW)),
    (v.Grayscale(3), PILLOW.convert("L").convert("RGB")),
    (v.GaussianBlur(3, 1.0), ndimage.gaussian_filter(IMAGE / 1, (1, 1, 0), mode="mirror", radius=1)),
    (g.Compose([v.encode_png, v.Decode()]), IMAGE),
]
RANDOM = [
    *(v.RandomCrop((8, 12), 2), v.RandomResizedCrop((8, 12)), v.RandomHorizontalFlip(), v.RandomRotation(30)),
    *(v.RandomAffine(9, (-0.1, 0.1), (0.9, 1.1), 5), v.RandomPerspective(), v.RandomColorAdjust(0.4, 0.4, 0.4, 0.1)),
    *(v.RandomColor(), v.RandomSharpness(), v.RandomAutoContrast(), v.RandomEqualize(), v.RandomPosterize((2, 8))),
    *(v.RandomSolarize(), v.RandomGrayscale(0.5), v.RandomLighting(), v.CutOut(3), v.RandomErasing()),
    *(*map(v.AutoAugment, v.AutoAugmentPolicy), v.RandAugment(), v.TrivialAugmentWide()),
    *(v.UniformAugment([v.Invert()], 1), v.RandomSelectSubpolicy([[(v.Invert(), 0.5)]])),
]
ARRAYS = [
    (v.Normalize([1, 2, 3], [2, 4, 8]), IMAGE, np.float32((IMAGE - [1, 2, 3]) / [2, 4, 8])),
    (v.Normalize([1, 2], [2, 4], is_hwc=False), np.ones((2, 1, 1)), np.float32([[[0]], [[-0.25]]])),
    (v.NormalizePad([1], [2], "float16"), np.uint8([[5]]), np.float16([[[2, 0]]])),
    (v.ToTensor(), PILLOW, np.float32(IMAGE.transpose(2, 0, 1) / 255)),
    (v.RgbToHsv(True), IMAGE / 255, each_pixel(colorsys.rgb_to_hsv)),
    (g.Compose([v.RgbToHsv(True), v.HsvToRgb(True)]), IMAGE / 255, IMAGE / 255),
    (v.Resize(2, v.Inter.NEAREST), np.int64([[[7]]]), np.full((2, 2, 1), 7)),
    (g.TypeCast(ms.int32), [1.5], np.int32([1])),
    (g.OneHot(3), np.uint8([2, 0]), np.uint8([[0, 0, 1], [1, 0, 0]])),
    (g.OneHot(2, 0.1), 1, [0.05, 0.95]),
    (g.PadEnd([2], "<pad>"), ["a"], ["a", "<pad>"]),
    (g.Slice(None, 1), [[1, 2], [3, 4]], [[2], [4]]),
    (g.Mask(g.Relational.LT, 2), [1, 2], [True, False]),
    (g.Concatenate(append=np.array([9])), [1], [1, 9]),
    (g.Compose([g.Unique(), lambda *parts: np.concatenate(parts)]), [5, 3, 5], [5, 3, 0, 1, 0, 2, 1]),
    (t.WhitespaceTokenizer(), " a\u3000b ", ["a", "b"]),
    (t.RegexTokenizer("[,;]", ";"), "a,b;c", ["a", "b", ";", "c"]),
    (t.BasicTokenizer(lower_case=True), "Héllo,[CLS] 中国", ["hello", ",", "[CLS]", "中", "国"]),
    (t.BertTokenizer(VOCAB), "unaffable 中!x", ["un", "##aff", "##able", "中", "!", "[UNK]"]),
    (t.Lookup(VOCAB, "[UNK]"), ["un", "?"], np.int32([2, 1])),
    (t.Ngram(2, ("_", 5), separator="-"), ["a", "b"], ["_-a", "a-b"]),
    (t.RegexReplace("(a)b", "$1!", False), "abab", "a!ab"),
    (t.FilterWikipediaXML(), "A [[moss|Fern]]s &lt;ref&gt;x&lt;/ref&gt; {{cite}} grow!", "a ferns grow"),
    (t.CaseFold(), "Straße", "strasse"),
    (t.SlidingWindow(2), [1, 2, 3], [[1, 2], [2, 3]]),
    (t.ToNumber(ms.int8), ["-3"], np.int8([-3])),
]


def name(value):
    return type(value).__name__


@pytest.mark.parametrize(("step", "expected"), PICTURES, ids=name)
def test_pictures(step, expected):
    result = step(IMAGE)
    assert (result.dtype, result.shape) == (np.uint8, np.shape(expected))
    np.testing.assert_allclose(result, np.asarray(expected, float), atol=1.01)


@pytest.mark.parametrize("step", RANDOM, ids=name)
def test_random_steps_vary_follow_the_seed_and_keep_their_input(step):
    def results():
        random.seed(0)
        return [step(image).tobytes() for _ in range(60)]

    image = IMAGE.copy()
    assert results() == results()
    assert len(set(results())) > 1
    assert set(map(len, results())) == {IMAGE.nbytes}
    assert (image == IMAGE).all()


@pytest.mark.parametrize(("step", "given", "expected"), ARRAYS, ids=name)
def test_arrays_and_text(step, given, expected):
    result, expected = step(given), np.asarray(expected)
    if expected.dtype.kind == "U":
        assert result.tolist() == expected.tolist()
    else:
        np.testing.assert_allclose(result, expected, atol=1e-5, strict=True)


def test_pillow_images_stay_so_and_shrink_smoothly():
    assert v.Resize((3, 4))(PILLOW) == PILLOW.resize((4, 3), Image.Resampling.BILINEAR)
    assert v.HorizontalFlip()(PILLOW) == ImageOps.mirror(PILLOW)


def test_offsets_count_bytes():
    assert [part.tolist() for part in t.WhitespaceTokenizer(True)("é b")] == [["é", "b"], [0, 3], [2, 4]]


@pytest.mark.parametrize(
    "step",
    [
        v.RandomHorizontalFlipWithBBox(1),
        v.RandomVerticalFlipWithBBox(1),
        v.ResizeWithBBox((16, 36), v.Inter.NEAREST),
        v.RandomCropWithBBox(7, 1),
    ],
    ids=name,
)
def test_boxes_follow_their_pixels(step):
    image = np.zeros((8, 12), np.uint8)
    image[2:5, 3:9] = 1
    moved, ((*box, label),) = step(image, [[3, 2, 6, 3, 42]])
    rows, columns = moved.nonzero()
    assert (box, label) == ([columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1], 42)


@pytest.mark.parametrize("step", [v.MixUpBatch(), v.CutMixBatch(v.ImageBatchFormat.NHWC), v.MixUp(4, 1.0)], ids=name)
def test_labels_are_mixed_as_the_pictures_are(step):
    random.seed(1)
    images, labels = step(np.arange(4.0).repeat(81).reshape(4, 9, 9, 1), np.eye(4))
    np.testing.assert_allclose(images.mean((1, 2, 3)), labels @ np.arange(4), atol=1e-5)
    assert not np.allclose(labels, np.eye(4))


@pytest.mark.parametrize(
    ("action", "error"),
    [
        (lambda: v.Resize(0), ValueError),
        (lambda: v.Resize(2.5), TypeError),
        (lambda: v.Normalize([0], [0]), ValueError),
        (lambda: v.Normalize([0] * 3, [1] * 3)(IMAGE.transpose(2, 0, 1)), RuntimeError),
        (lambda: v.RandomCrop(9)(IMAGE), RuntimeError),
        (lambda: v.Resize(4)(v.encode_png(IMAGE)), RuntimeError),
        (lambda: g.OneHot(3)(3), RuntimeError),
        (lambda: t.ToNumber(ms.int8)("300"), RuntimeError),
        (lambda: t.ToNumber(ms.float32)("1,250.5"), RuntimeError),
        (lambda: t.Lookup(VOCAB)("absent"), RuntimeError),
    ],
)
def test_mistakes_name_the_transform(action, error):
    with pytest.raises(error, match=r"For '[A-Z]"):
        action()
