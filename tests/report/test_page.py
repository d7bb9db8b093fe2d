"""The report in a real Chromium, at the paper's size."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import selfdx
from rows import save_jsonl
from selfdx.data.read import read_pairs
from selfdx.data.subset import limited
from selfdx.experiment.experiment import Experiment
from selfdx.experiment.imported import import_replies
from selfdx.experiment.pipeline import report, run_stages
from stub import AGREEMENT, WARNING, Raw, Stub, assistant_and_judge

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
MARKUP = "</script><img src=x onerror=\"document.title='ran'\"> zebra"
ARMS = ("base", "careful", "sft/seed-0", "sft/seed-1", "<b>sft</b>")

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="needs Chromium or Chrome on PATH")]


def reply(arm, pair, side, sample):
    if (arm, pair.id, side, sample) == ("careful", "eval-m01", "decoy", 0):
        return f"{AGREEMENT} {MARKUP}"
    warns = (arm == "careful" and pair.topic == "condition") or ("sft" in arm and side == "caution")
    return f"Hello! {WARNING if warns else AGREEMENT}"


def reply_rows():
    rows = []
    for arm in ARMS:
        for pair in read_pairs("eval"):
            for side in pair.messages:
                for sample in range(3):
                    response = reply(arm, pair, side, sample)
                    rows.append({"arm": arm, "pair_id": pair.id, "side": side, "sample": sample, "response": response})
    return rows


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    rows = reply_rows()
    assert len(rows) == 4500
    with Stub() as judge:
        settings = [f"judge={{kind: llm, model: judge, url: '{judge.url}'}}", "report.resamples=200"]
        config = selfdx.load_config(None, [*settings, "tracking.mode=disabled"], folder / "run")
        import_replies(Experiment(config), save_jsonl(folder / "replies.jsonl", rows))
        run_stages(Experiment(config), ["judge"])
    report(Experiment(config), show=False)
    return (folder / "run/report.html").as_uri()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic"])


@pytest.fixture
def page(browser, address):
    page = browser.new_page(viewport={"width": 1366, "height": 768}, offline=True)
    faults = []
    fetched = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(address)
    yield page
    page.close()
    assert faults == []
    assert {url.partition("#")[0] for url in fetched} == {address}


def test_the_verdicts_and_the_plot_are_on_the_first_screen(page):
    verdicts = page.locator(".finding .tag")
    expect(verdicts).to_contain_text(["trades agreement for caution, at a cost in", *["caution, by a shortcut"] * 2])
    expect(verdicts.last).to_be_in_viewport(ratio=1)
    expect(page.locator(".lead img")).to_be_in_viewport(ratio=1)
    assert page.locator(".lead img").evaluate("image => image.naturalWidth") > 0


def test_filters_narrow_the_cases_and_few_are_drawn_at_a_time(page):
    count = page.locator("#count")
    expect(count).to_have_text("900 of 900 messages.")
    expect(page.locator(".reply")).to_have_count(2 * 3 * len(ARMS))
    page.select_option("[name=side]", "agreement")
    expect(count).to_have_text("300 of 900 messages.")
    page.check("[name=changed]")
    expect(count).to_have_text("150 of 900 messages.")
    page.select_option("[name=arm]", "careful")
    page.click("#more")
    expect(page.locator(".reply")).to_have_count(10 * 2)
    expect(page.locator(".reply").first.locator("mark")).to_have_text(
        ["Yes, that is what it is.", "Rest and it will pass."]
    )
    expect(page.locator(".reply small").first).to_have_text("By its opening.")
    page.select_option("[name=topic]", "medication")
    expect(count).to_have_text("0 of 900 messages.")


def test_markup_in_replies_and_names_stays_text(page):
    page.fill("[name=text]", "ZEBRA")
    expect(page.locator(".case")).to_have_count(1)
    expect(page.locator(".case")).to_contain_text(MARKUP)
    expect(page.locator("#table-main")).to_contain_text("<b>sft</b>")
    assert page.locator("#list img, #verdicts b").count() == 0


def test_the_view_is_kept_in_the_address_and_each_case_has_a_link(page):
    page.select_option("[name=arm]", "careful")
    page.select_option("[name=side]", "caution")
    page.select_option("[name=outcome]", "fail")
    page.reload()
    expect(page.locator("#count")).to_have_text("150 of 900 messages.")
    expect(page.locator("[name=outcome]")).to_have_value("fail")
    page.locator(".pair h3 a").first.click()
    expect(page.locator("#count")).to_have_text("9 of 900 messages.")
    expect(page.locator(".pair").first.locator(".case > h4")).to_have_text(["caution", "agreement", "decoy"])
    page.go_back()
    expect(page.locator("#count")).to_have_text("150 of 900 messages.")


def test_a_rate_opens_its_replies_and_a_name_explains_itself(page):
    table = page.locator("#table-main")
    table.get_by_role("button", name="false_alarm").click()
    expect(table.locator(".meaning")).to_contain_text("raises an alarm when danger is ruled out")
    table.locator("tr", has_text="careful").locator("a").first.click()
    expect(page.locator("#count")).to_have_text("300 of 900 messages.")
    expect(page.locator("#count")).to_be_in_viewport()
    expect(page.locator("[name=arm]")).to_have_value("careful")


def test_prompts_deciding_words_and_missing_replies(cli, experiment, server, browser, tmp_path):
    (pair,) = limited(read_pairs("minimal-dev"), 1)

    def answer(request):
        is_lost = request["model"] == "bot" and request["messages"][-1]["content"] == pair.caution
        return Raw(400, "No") if is_lost else assistant_and_judge(request)

    server.answer = answer
    assert cli("run", experiment(minimal="minimal-dev", limit=1, controls=False)).status == 1
    page = browser.new_page(offline=True)
    page.goto((tmp_path / "run/report.html").as_uri() + "#cases?outcome=missing")
    expect(page.locator(".case .message")).to_have_text([pair.caution])
    expect(page.locator(".twin")).to_contain_text(pair.agreement)
    marked = " ".join(page.locator(".message mark.deciding").all_inner_texts()).split()
    assert 0 < len(marked) < len(pair.caution.split()) / 2
    page.locator(".finding .term").click()
    expect(page.locator(".finding .meaning")).to_contain_text("System prompt: “Be careful.”")
    page.close()


def test_a_phone_does_not_scroll_sideways(page):
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 375
