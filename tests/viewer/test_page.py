"""The viewer's page, in headless Chromium."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from sporeling.cli import main

STORY = Path(__file__).parents[2] / "docs" / "debugging" / "block.py"
HEAD = "import mindspore as ms\nfrom mindspore import nn, ops\nms.set_context(mode=ms.GRAPH_MODE)\n"


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium")
    if path is None and not os.environ.get("CI"):
        pytest.skip("needs `chromium` on PATH")
    assert path, "CI must install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def view(browser, tmp_path):
    """Runs a program and opens its page, which must then raise no error and ask for no other file."""
    page, problems = browser.new_page(viewport={"width": 1440, "height": 900}, offline=True), []
    page.on("pageerror", problems.append)
    page.on("console", problems.append)
    page.on("request", lambda request: request.url.endswith("/page.html") or problems.append(request))

    def open_page(text, name="program.py"):
        (tmp_path / name).write_text(text, "utf-8")
        saving = {"MS_DEV_SAVE_GRAPHS": "1", "MS_DEV_SAVE_GRAPHS_PATH": str(tmp_path / "graphs")}
        subprocess.run([sys.executable, "-m", "sporeling", "run", tmp_path / name], env=os.environ | saving, check=True)
        (tmp_path / name).unlink()  # the history has the source
        main(["view", str(tmp_path / "graphs"), "-o", str(tmp_path / "page.html")])
        page.goto((tmp_path / "page.html").as_uri())
        return page

    yield open_page
    page.close()
    assert not problems


def line(page, text):
    return page.locator("#source .row", has_text=text)


def fate_of(page, text):
    line(page, text).click()
    return page.locator("#details")


def go_to(page, stage):
    page.locator("#ticks button", has_text=stage).click()


def test_the_story_of_the_two_additions(view):
    page = view(STORY.read_text())
    additions = ["out = hidden + x", "out = out + self.shift"]
    for stage, shown in [("symbol_resolve", "= Add("), ("abstract_specialize", "Add"), ("execute", None)]:
        go_to(page, stage)
        for text in additions:
            expect(fate_of(page, text)).to_contain_text(
                "Add removed by dead-code elimination: the result is never used"
            )
            selected = page.locator("#right .selected")
            expect(selected).to_have_count(1 if shown else 0)
            assert not shown or shown in selected.text_content()
    expect(fate_of(page, "scale = ")).to_contain_text("Sqrt folded to a constantpass simplify")
    expect(fate_of(page, "hidden = ")).to_contain_text("MatMul, Add, Tanh fused into kernel 0")

    page.locator("#slider").fill("2")
    expect(page.locator("#ticks .current")).to_contain_text("abstract_specialize")
    expect(page.locator(".item.dead")).to_have_count(2)
    page.locator(".node", has_text="Tanh").click()
    expect(page.locator("#source .selected")).to_contain_text("hidden = ops.tanh")

    page.locator(".face", has_text="Block").locator("text").click()
    expect(page.locator(".node", has_text="Tanh")).to_have_count(0)
    line(page, "out = hidden + x").click()  # opens the Cell again
    expect(page.locator(".node", has_text="Tanh")).to_have_count(1)


def test_control_flow_effects_gradients_and_a_second_compilation(view):
    page = view(
        HEAD
        + """
@ms.jit
def f(x):
    a = ops.sin(x)
    b = ops.sin(x) * 1
    print(a)
    while a.sum() < 9:
        if a.max() > 2:
            a = a * 3
        else:
            a = a + 2
    return a - b
f(ops.ones(4))
ms.grad(ms.jit(lambda x: ops.exp(x * x)))(ops.ones(4))
"""
    )
    expect(fate_of(page, "b = ")).to_contain_text("Sin merged with an equal value from program.py:7")
    expect(fate_of(page, "b = ")).to_contain_text("Mul removed by the rule drop_neutral_operations")
    expect(fate_of(page, "print(a)")).to_contain_text("Print run by the host")
    expect(fate_of(page, "a = a * 3")).to_contain_text("kernel")  # of a segment that was compiled only when it ran
    expect(
        page.locator(".open", has_text="While").locator(".open", has_text="then").locator(".selected")
    ).to_have_count(1)
    page.locator("#compilation").select_option(index=1)
    expect(fate_of(page, "ms.grad")).to_contain_text("of the gradient")


def test_source_stays_text(view):
    markup = "</script><!-- <img src=x> <b id=made>{data} é   &amp;"
    program = f"""{HEAD}
weight = ms.Parameter(ops.ones(2), name={markup!r})
ms.jit(lambda x: x * weight)(ops.ones(2))  # {markup}
"""
    page = view(program, "<b id=made>.py")
    assert line(page, "ms.jit").locator("code").text_content().endswith(f"# {markup}")
    expect(page.locator(".inlet", has_text="</script><!--")).to_have_count(1)
    for stage in "abstract_specialize", "parse":
        go_to(page, stage)
        expect(fate_of(page, "ms.jit")).to_contain_text("<b id=made>.py:6")
        expect(page.locator("#made, img")).to_have_count(0)


def test_a_training_step_as_deep_as_resnet_50_is_drawn_a_few_boxes_at_a_time(view):
    page = view(
        HEAD
        + """
class Bottleneck(nn.Cell):
    def __init__(self):
        super().__init__()
        layers = [x for k in (1, 3, 1) for x in (nn.Conv2d(4, 4, k), nn.BatchNorm2d(4), nn.ReLU())]
        self.body = nn.SequentialCell(layers)

    def construct(self, x):
        return x + self.body(x)

net = nn.SequentialCell([nn.SequentialCell([Bottleneck() for _ in range(n)]) for n in (3, 4, 6, 3)])
step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), nn.Momentum(net.trainable_params(), 0.1, 0.9))
step.set_train()(ops.ones((2, 4, 4, 4)), ops.ones((2, 4, 4, 4)))
"""
    )
    assert page.evaluate("compilation.graphAt(stage).operations.length") > 3000
    assert page.locator(".item").count() < 30
    go_to(page, "execute")
    expect(fate_of(page, "x + self.body(x)")).to_contain_text("of the gradient computed by kernels")
    assert page.locator(".item").count() < 60
    page.locator("#fold").click()
    page.locator(".folded", has_text="Momentum").click()
    assert 5 < page.locator(".item").count() < 90


@pytest.mark.parametrize(
    ("content", "page", "message"),
    [
        (None, "a.html", "MS_DEV_SAVE_GRAPHS=1"),
        ('{"format": 1, "na', "a.html", "is not a history"),
        ('{"format": 0}', "a.html", "Run the program again"),
        ("[]", "a.html", "Run the program again"),
        (None, "train.py", "must end in .html"),
    ],
)
def test_bad_input_is_explained_and_overwrites_nothing(tmp_path, capsys, content, page, message):
    (tmp_path / page).write_text("mine")
    if content:
        (tmp_path / "history_0000.json").write_text(content)
    with pytest.raises(SystemExit):
        main(["view", str(tmp_path), "-o", str(tmp_path / page)])
    assert message in capsys.readouterr().err
    assert (tmp_path / page).read_text() == "mine"
