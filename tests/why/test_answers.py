"""From the real traceback of a program to its culprit, which `# culprit` marks."""

import re
import textwrap

import pytest

import oracle
from crashes import log_of
from snippets import IMPORTS, SETUPS
from tapecheck.workspace.why import search
from tapecheck.workspace.workspace import Cancelled, Workspace
from trees import plant

MARK = "  # culprit"


def files_of(snippet):
    text = textwrap.dedent(snippet).strip("\n") + "\n"
    text = re.sub(r"(?m)^#- use (\w+)$", lambda use: textwrap.dedent(SETUPS[use[1]]).strip(), text)
    parts = ["main.py", *re.split(r"(?m)^#- file (\S+)\n", text)]
    return {name: IMPORTS + body for name, body in zip(parts[::2], parts[1::2], strict=True)}


class Crash:
    """The program fails on another machine. Only there, `vendor.py` can be read."""

    def __init__(self, folder, snippet, arguments=(), edit=("", "")):
        files = files_of(snippet)
        self.arguments, self.edit = arguments, edit
        self.cluster, self.root = folder / "cluster", folder / "laptop"
        self.outcome = self._run(files)
        assert self.outcome.rule in oracle.EXCEPTION_RULES, self.outcome.message
        self.files = {name: text for name, text in files.items() if name != "vendor.py"}
        self.workspace = Workspace([plant(self.root, self.files)])
        self.log = self.outcome.log

    def _run(self, files):
        plant(self.cluster, {name: text.replace(*self.edit) for name, text in files.items()})
        return oracle.run(self.cluster / "main.py", self.arguments)

    @property
    def checked(self):
        reports = (self.workspace.check(self.root / name) for name in self.files)
        return [finding for report in reports for finding in report.findings]

    def explained(self):
        return self.workspace.why(self.log)

    def first_answer(self):
        explanation = self.explained()
        assert explanation.answers, explanation.remarks
        first = explanation.answers[0]
        source = first.culprit.span.source
        assert MARK in source.line_text(source.line_index(first.culprit.span.start)), first.message
        assert first.rule == self.outcome.rule
        return first

    def fix(self, answer):
        """The preferred one, after which the program must run where it failed."""
        fix, *_ = self.workspace.fixes(answer)
        sources = {name: self.workspace.source(self.root / name) for name in self.files}
        assert self._run({n: s.edited(fix.edits).text for n, s in sources.items()}).message == ""
        return fix


@pytest.fixture
def crash(tmp_path):
    return lambda *arguments, **options: Crash(tmp_path, *arguments, **options)


def test_what_check_finds_is_told_as_check_tells_it(crash):
    failed = crash("""
        #- use training
        hidden = model(x).relu()
        hidden += 1  # culprit
        hidden.sum().backward()
        optimizer.step()
    """)
    answer = failed.first_answer()
    assert [answer.message] == [finding.message for finding in failed.checked]
    assert failed.fix(answer).safe


class TestTheFramesChooseTheScenario:
    def test_through_two_options_and_an_early_return(self, crash):
        failed = crash(
            """
            import argparse
            parser = argparse.ArgumentParser()
            parser.add_argument("--mode", default="test")
            parser.add_argument("--resume", action="store_true")
            args = parser.parse_args()
            #- use training
            def train(loss):
                loss.backward()  # culprit
                loss.backward()
            def main():
                if args.mode != "train":
                    return
                if args.resume:
                    train(model(x).sum())
            main()
            """,
            ["--mode", "train", "--resume"],
        )
        failed.first_answer()

    def test_through_a_constant_that_was_edited(self, crash):
        failed = crash(
            """
            TRAIN = False
            #- use training
            loss = model(x).sum().detach()  # culprit
            if TRAIN:
                loss.backward()
            """,
            edit=("TRAIN = False", "TRAIN = True"),
        )
        assert failed.checked == []
        answer = failed.first_answer()
        assert answer.assumptions == ()  # the traceback shows which way that branch went
        assert not failed.fix(answer).safe

    def test_through_a_loop_that_is_empty_by_default(self, crash):
        failed = crash(
            """
            import argparse
            parser = argparse.ArgumentParser()
            parser.add_argument("--tasks", nargs="*", default=[])
            args = parser.parse_args()
            #- use training
            features = model(x)  # culprit
            def learn(task):
                features.sum().backward()
            for task in args.tasks:
                learn(task)
            """,
            ["--tasks", "a", "b"],
        )
        assert failed.checked == []
        failed.first_answer()

    def test_past_a_helper_that_gives_up(self, crash):
        failed = crash(
            """
            import sys
            DATA = ""
            def prepare():
                if not DATA:
                    sys.exit("set DATA")
            def train(loss):
                loss.backward()
            #- use training
            prepare()
            train(model(x).sum().detach())  # culprit
            """,
            edit=('DATA = ""', 'DATA = "images"'),
        )
        failed.first_answer()

    def test_the_backward_that_raised_decides_between_two_mistakes(self, crash):
        failed = crash(
            """
            import sys
            #- use training
            def first():
                model(x).sum().detach().backward()
            def second():
                loss = torch.tensor(model(x).sum().item())  # culprit
                loss.backward()
            first() if len(sys.argv) < 2 else second()
            """,
            ["second"],
        )
        failed.first_answer()
        assert len(failed.explained().answers) == 1

    def test_a_traceback_that_starts_in_a_worker(self, crash):
        failed = crash("""
            from engine import train
            #- use training
            for weight in model.parameters():
                weight.requires_grad = False  # culprit
            train(model, x)
            #- file engine.py
            def train(model, x):
                model(x).sum().backward()
        """)
        failed.log = re.sub(r'  File ".*main\.py".*\n.*\n', "", failed.log)
        assert "main.py" not in failed.log
        failed.first_answer()


class TestTheMessageChooses:
    TWO_MODELS = """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--gated", action="store_true")
        args = parser.parse_args()
        #- use training
        if args.gated:
            hidden = model(x).sigmoid()
            hidden *= 2{gated}
        else:
            hidden = model(x).relu()
            hidden += 1{plain}
        hidden.sum().backward()
    """

    def test_by_the_node(self, crash):
        crash(self.TWO_MODELS.format(gated=MARK, plain=""), ["--gated"]).first_answer()
        crash(self.TWO_MODELS.format(gated="", plain=MARK)).first_answer()

    def test_between_a_weight_and_an_activation(self, crash):
        failed = crash(
            """
            import argparse
            parser = argparse.ArgumentParser()
            parser.add_argument("--early", action="store_true")
            args = parser.parse_args()
            #- use training
            model(x).sum().backward()
            hidden = model(x).relu()
            if args.early:
                optimizer.step()  # culprit
            else:
                hidden += 1
            hidden.sum().backward()
            """,
            ["--early"],
        )
        failed.first_answer()

    def test_by_the_forward_trace(self, crash):
        failed = crash(
            """
            import argparse
            parser = argparse.ArgumentParser()
            parser.add_argument("--wide", action="store_true")
            args = parser.parse_args()
            #- use training
            with torch.autograd.set_detect_anomaly(True):
                if args.wide:
                    hidden = model(x).relu()
                    hidden *= 2  # culprit
                else:
                    hidden = model(x).relu()
                    hidden += 1
                hidden.sum().backward()
            """,
            ["--wide"],
        )
        failed.log = log_of(failed.cluster, "main.py", "--wide")
        failed.first_answer()
        # People often paste only that trace, and the last line.
        forward, _, backward = failed.log.partition("Traceback (most recent call last)")
        failed.log = forward + backward.splitlines()[-1]
        failed.first_answer()

    def test_by_the_parameters_that_ddp_names(self, crash):
        failed = crash(
            """
            #- use process_group
            class Net(nn.Module):
                def __init__(self):
                    super().__init__()
                    self.trunk = nn.Linear(4, 4)
                    self.boxes = nn.Linear(4, 4)
                    self.masks = nn.Linear(4, 4)
                def forward(self, x, boxes, masks):
                    out = self.trunk(x)
                    if boxes.sum() > 0:
                        out = out + self.boxes(x)
                    if masks.sum() > 0:  # culprit
                        out = out + self.masks(x)
                    return out
            model = nn.parallel.DistributedDataParallel(Net())
            for masks in torch.zeros(3, 2):
                model(x, torch.ones(2), masks).sum().backward()
            """
        )
        failed.first_answer()  # by their indices
        failed.log = log_of(failed.cluster, "main.py", TORCH_DISTRIBUTED_DEBUG="INFO")
        assert "masks.weight" in failed.log
        failed.first_answer()


class TestBolderGuesses:
    def test_two_options_at_once(self, crash):
        failed = crash(
            """
            import argparse
            parser = argparse.ArgumentParser()
            parser.add_argument("--squash", action="store_true")
            parser.add_argument("--shift", action="store_true")
            args = parser.parse_args()
            #- use training
            hidden = model(x)
            if args.squash:
                hidden = hidden.tanh()
            if args.shift:
                hidden += 1  # culprit
            hidden.sum().backward()
            """,
            ["--squash", "--shift"],
        )
        assert failed.checked == []
        answer = failed.first_answer()
        assert answer.assumptions == ("`args.shift` is true", "`args.squash` is true")
        assert not failed.fix(answer).safe

    def test_an_option_whose_branch_matters_only_later(self, crash):
        failed = crash(
            """
            import argparse
            parser = argparse.ArgumentParser()
            parser.add_argument("--cache", action="store_true")
            args = parser.parse_args()
            #- use training
            class Prompt:
                kept = None
                def text(self):
                    if args.cache and self.kept is not None:
                        return self.kept
                    self.kept = model(x)  # culprit
                    return self.kept
            prompt = Prompt()
            for batch in batches:
                (prompt.text() * batch).sum().backward()
            """,
            ["--cache"],
        )
        failed.first_answer()

    def test_an_option_that_is_compared_in_lower_case(self, crash):
        failed = crash(
            """
            import argparse
            parser = argparse.ArgumentParser()
            parser.add_argument("--norm", default="layer")
            #- use training
            def norm_layer(name):
                return nn.Identity() if name.lower() == "none" else nn.LayerNorm(4)
            activation = nn.LeakyReLU(inplace=True)  # culprit
            activation(norm_layer(parser.parse_args().norm)(model(x).tanh())).sum().backward()
            """,
            ["--norm", "none"],
        )
        assert failed.first_answer().assumptions == ("`--norm` is 'none'",)

    def test_a_documented_command_with_one_value_changed(self, crash):
        failed = crash(
            """
            import argparse
            parser = argparse.ArgumentParser()
            for name in ("--first", "--second", "--third"):
                parser.add_argument(name, default="off")
            args = parser.parse_args()
            #- use training
            hidden = model(x)
            if args.first == "tanh":
                hidden = hidden.tanh()
            if args.second == "on" and args.third == "add":
                hidden += 1  # culprit
            hidden.sum().backward()
            """,
            ["--first", "tanh", "--second", "on", "--third", "add"],
        )
        plant(failed.root, {"run.sh": "python main.py --first tanh --second on --third mul\n"})
        assert "`--third` is 'add'" in failed.first_answer().assumptions

    def test_a_branch_that_no_option_turns(self, crash):
        failed = crash(
            """
            RESIDUAL = False
            #- use training
            hidden = model(x).relu()
            if RESIDUAL:
                hidden += x  # culprit
            hidden.sum().backward()
            """,
            edit=("RESIDUAL = False", "RESIDUAL = True"),
        )
        assert failed.checked == []
        assert failed.first_answer().assumptions == ("`RESIDUAL` is true",)

    def test_unseen_code_saves_its_result(self, crash):
        failed = crash("""
            from vendor import activate
            #- use training
            hidden = activate(model(x))
            hidden += 1  # culprit
            hidden.sum().backward()
            #- file vendor.py
            activate = torch.tanh
        """)
        assert failed.checked == []
        answer = failed.first_answer()
        assert answer.severity == "warning"
        assert not failed.fix(answer).safe

    def test_unseen_code_saves_its_input(self, crash):
        failed = crash("""
            from vendor import penalty
            #- use training
            hidden = model(x)
            loss = penalty(hidden)
            hidden += 1  # culprit
            (loss + hidden.sum()).backward()
            #- file vendor.py
            def penalty(values):
                return values.square().sum()
        """)
        assert failed.checked == []
        assert "saves its input" in failed.first_answer().message

    def test_an_unseen_model_has_a_graph(self, crash):
        failed = crash("""
            from vendor import build, load
            cell, state = build(), None
            for x in load():
                state = cell(x, state)  # culprit
                state.sum().backward()
            #- file vendor.py
            build = lambda: nn.RNNCell(4, 4)
            load = lambda: torch.rand(3, 2, 4)
        """)
        assert failed.checked == []
        assert "trainable module" in failed.first_answer().message

    def test_unseen_data_has_no_graph(self, crash):
        failed = crash("""
            from vendor import build, load
            model = build()
            for x, y in load():
                with torch.no_grad():  # culprit
                    guess = model(x)
                F.mse_loss(guess, y).backward()
            #- file vendor.py
            build = lambda: nn.Linear(4, 4)
            load = lambda: torch.rand(3, 2, 2, 4)
        """)
        assert failed.checked == []
        failed.first_answer()

    def test_a_model_that_no_run_comes_to(self, crash):
        failed = crash("""
            from vendor import build
            build()(torch.rand(2, 4)).sum().backward()
            #- file vendor.py
            from gated import Gated as build
            #- file a_residual.py
            class Residual(nn.Module):
                def __init__(self):
                    super().__init__()
                    self.layer = nn.Linear(4, 4)
                def forward(self, x):
                    out = self.layer(x).relu()
                    out += x
                    return out
            #- file gated.py
            class Gated(nn.Module):
                def __init__(self):
                    super().__init__()
                    self.layer = nn.Linear(4, 4)
                def forward(self, x):
                    out = self.layer(x).sigmoid()
                    out *= x  # culprit
                    return out
        """)
        failed.first_answer()
        explanation = failed.explained()
        assert len(explanation.answers) == 1  # the message refutes the other
        assert "guess" in explanation.remarks[0].message
        assert not any(fix.safe for fix in failed.workspace.fixes(explanation.answers[0]))

    def test_a_model_that_keeps_a_graph_for_its_next_call(self, crash):
        failed = crash("""
            from vendor import build, load
            model = build()
            for x in load():
                model(x).sum().backward()
            #- file vendor.py
            from layers import Rescaled
            build = lambda: nn.Sequential(nn.Linear(4, 4), Rescaled())
            load = lambda: torch.rand(3, 2, 4)
            #- file layers.py
            class Rescaled(nn.Module):
                def __init__(self):
                    super().__init__()
                    self.scale = None
                def forward(self, x):
                    if self.scale is None:
                        self.scale = x.abs().max()  # culprit
                    return x / self.scale
        """)
        assert failed.checked == []
        failed.first_answer()

    def test_a_later_batch_that_skips_the_forward(self, crash):
        failed = crash("""
            from vendor import load
            #- use training
            for batch in load():
                if batch.sum() > 0:
                    loss = model(batch).sum()  # culprit
                loss.backward()
            #- file vendor.py
            load = lambda: [torch.ones(2, 4), torch.zeros(2, 4)]
        """)
        answer = failed.first_answer()
        assert "`batch.sum() > 0` is false in a later iteration" in answer.assumptions

    def test_a_batch_for_which_the_model_returns_a_blank(self, crash):
        failed = crash("""
            from vendor import load, similarity
            #- use training
            def render(points):
                if points.sum() == 0:
                    return torch.zeros(2, 4)  # culprit
                return model(points)
            for points, target in load():
                similarity(render(points), target).backward()
            #- file vendor.py
            load = lambda: torch.zeros(3, 2, 2, 4)
            similarity = F.mse_loss
        """)
        assert failed.checked == []
        failed.first_answer()

    def test_unseen_optimizers_may_hold_any_weights(self, crash):
        failed = crash("""
            from vendor import parts
            def update(encoder, decoder, first, second, x):
                output = decoder(encoder(x))
                first.zero_grad()
                output.sum().backward(retain_graph=True)
                first.step()  # culprit
                output.square().sum().backward()
                second.step()
            update(*parts())
            #- file vendor.py
            def parts():
                nets = nn.Linear(4, 4), nn.Linear(4, 4)
                optimizers = [torch.optim.SGD(net.parameters(), lr=1) for net in reversed(nets)]
                return *nets, *optimizers, torch.rand(2, 4)
        """)
        assert failed.checked == []
        failed.first_answer()

    def test_a_grad_mode_in_a_frame_that_no_run_gets_past(self, crash):
        failed = crash("""
            from vendor import call, model
            def attack(x):
                model(x).sum().backward()
            @torch.no_grad()  # culprit
            def evaluate():
                call(attack)
            evaluate()
            #- file vendor.py
            model = nn.Linear(4, 4)
            call = lambda function: function(torch.rand(4))
        """)
        assert failed.checked == []
        failed.first_answer()

    def test_the_line_that_raises_where_no_run_sees_its_tensor(self, crash):
        failed = crash("""
            from vendor import embedding
            embedding().weight[0] = 0  # culprit
            #- file vendor.py
            embedding = lambda: nn.Embedding(4, 4)
        """)
        assert failed.checked == []
        assert "no_grad" in failed.first_answer().advice

    def test_a_checkpoint_that_the_traceback_goes_through(self, crash):
        failed = crash("""
            from vendor import train
            from torch.utils.checkpoint import checkpoint
            class Net(nn.Module):
                def __init__(self):
                    super().__init__()
                    self.stem, self.layer = nn.Linear(4, 4), nn.Linear(4, 4)
                def forward(self, x):
                    x = checkpoint(self.stem, x, use_reentrant=False)
                    for _ in range(2):
                        x = checkpoint(self.layer, x, use_reentrant=True)  # culprit
                    return x
            #- use process_group
            train(Net(), x)
            #- file vendor.py
            def train(net, x):
                model = nn.parallel.DistributedDataParallel(net)
                model(x).sum().backward()
        """)
        assert failed.checked == []
        failed.first_answer()


def test_a_part_that_ddp_names_in_a_model_that_no_run_sees(crash):
    failed = crash("""
        from vendor import train
        #- use process_group
        train("Net", x)
        #- file nets.py
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.trunk = nn.Linear(4, 4)
                self.extra = nn.Sequential(nn.Linear(4, 4))  # culprit
            def forward(self, x):
                return self.trunk(x)
        #- file vendor.py
        import nets
        def train(name, x):
            model = nn.parallel.DistributedDataParallel(getattr(nets, name)())
            for _ in range(2):
                model(x).sum().backward()
    """)
    explanation = failed.explained()
    assert explanation.answers == ()
    assert any("TORCH_DISTRIBUTED_DEBUG=INFO" in each.message for each in explanation.remarks)
    failed.log = log_of(failed.cluster, "main.py", TORCH_DISTRIBUTED_DEBUG="INFO")
    failed.first_answer()


class TestWhatIsClaimed:
    OPTIONS = """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--mix", action="store_true")
        parser.add_argument("--shift", action="store_true")
        args = parser.parse_args()
        #- use training
        hidden = model(x).tanh()
    """

    def test_two_options_that_fit_are_both_answers(self, crash):
        failed = crash(
            f"""{self.OPTIONS}
        if args.mix:
            hidden *= 2
        if args.shift:
            hidden += 1
        hidden.sum().backward()
            """,
            ["--shift"],
        )
        assumed = {answer.assumptions for answer in failed.explained().answers}
        assert assumed == {("`args.mix` is true",), ("`args.shift` is true",)}

    @pytest.mark.parametrize(
        ("test", "assumed"), [("args.mix or args.shift", True), ("args.mix and x.numel()", False)]
    )
    def test_the_frames_settle_only_what_their_branch_implies(self, crash, test, assumed):
        failed = crash(
            f"""{self.OPTIONS}
        if args.mix:
            hidden *= 2  # culprit
        if {test}:
            hidden.sum().backward()
            """,
            ["--mix"],
        )
        assert ("`args.mix` is true" in failed.first_answer().assumptions) == assumed

    def test_a_branch_that_the_program_may_never_take_gives_only_a_guess(self, crash):
        failed = crash("""
            from vendor import smooth
            #- use training
            def predict(x, frozen=False):
                y = model(x)
                if frozen:
                    y = y.detach()
                return y
            smooth(predict(x)).sum().backward()
            #- file vendor.py
            smooth = torch.Tensor.detach
        """)
        explanation = failed.explained()
        assert "guess" in explanation.remarks[0].message
        assert any("smooth" in remark.message for remark in explanation.remarks)

    def test_no_test_of_a_kind_is_forced(self, crash):
        """The value would stay of the other kind, and the fix would be for that."""
        failed = crash("""
            from vendor import spoil
            #- use training
            state = (x, x)
            for batch in batches:
                loss = (model(batch) * state[0]).sum()
                state = (model(batch), x)
                if isinstance(state, tuple):
                    state = tuple(part.detach() for part in state)
                spoil(loss)
                loss.backward()
            #- file vendor.py
            spoil = torch.Tensor.backward
        """)
        assert failed.explained().answers == ()

    def test_a_frame_on_a_decorator_or_among_several_statements(self, crash):
        failed = crash("""
            #- use training
            def register(function):
                loss = function().detach()  # culprit
                optimizer.zero_grad(); loss.backward(); optimizer.step()
            @register
            def objective():
                return model(x).sum()
        """)
        failed.first_answer()

    @pytest.mark.parametrize(
        ("failing", "mended"),
        [
            ("model(x).numpy()", "model(x).detach().numpy()"),
            (
                "def attack():\n    model(x).sum().backward()\n"
                "with torch.no_grad():\n    call(attack)",
                "def attack():\n    torch.set_grad_enabled(True)\n    model(x).sum().backward()\n"
                "with torch.no_grad():\n    call(attack)",
            ),
        ],
    )
    def test_the_syntax_of_mended_code_is_not_blamed(self, crash, failing, mended):
        vendor = "model, x, call = nn.Linear(4, 4), torch.rand(4), lambda function: function()"
        failed = crash(f"from vendor import model, x, call\n{failing}\n#- file vendor.py\n{vendor}")
        assert failed.explained().answers
        mended = {"main.py": failed.files["main.py"].replace(failing, mended)}
        assert oracle.run(plant(failed.cluster, mended) / "main.py").message == ""
        plant(failed.root, mended)
        assert failed.explained().answers == ()


class TestWithoutAnAnswer:
    HIDDEN = """
        from vendor import update
        #- use training
        loss = model(x).sum()
        update(loss)
        loss.backward()
        #- file vendor.py
        def update(loss):
            loss.backward()
    """

    def remarks(self, explanation):
        assert explanation.answers == ()
        return [(each.span and each.span.text, each.message) for each in explanation.remarks]

    def test_it_tells_how_far_it_came_and_the_gaps(self, crash):
        gist, reached, gap, *_ = self.remarks(crash(self.HIDDEN).explained())
        assert gist[1].startswith("no culprit was found")
        assert reached == (
            "loss.backward()",
            "the run of the script came to this line, where PyTorch raised, and did not fail",
        )
        assert "update" in gap[1]
        assert "search-paths" in gap[1]

    @pytest.mark.parametrize(
        ("failing", "mended"),
        [
            ("hidden += 1", "hidden = hidden + 1"),
            ("model[0].weight.mul_(2)", "with torch.no_grad():\n    model[0].weight.mul_(2)"),
            ("hidden.numpy()", "hidden = hidden.detach().requires_grad_()\nhidden.data.numpy()"),
        ],
    )
    def test_mended_code_is_not_blamed(self, crash, failing, mended):
        failed = crash(
            f"#- use training\nhidden = model(x).relu()\n{failing}\nhidden.sum().backward()"
        )
        text = failed.files["main.py"].replace(failing, mended)
        assert oracle.run(plant(failed.root, {"main.py": text}) / "main.py").message == ""
        assert any("changed" in message for _, message in self.remarks(failed.explained()))

    def test_it_says_when_it_reached_its_limit(self, crash, monkeypatch):
        monkeypatch.setattr(search, "STAGE_STEPS", 1)
        assert "limit" in self.remarks(crash(self.HIDDEN).explained())[0][1]

    def test_it_can_be_cancelled(self, crash):
        failed = crash(self.HIDDEN)
        with pytest.raises(Cancelled):
            failed.workspace.why(failed.log, cancelled=lambda: True)


def test_an_ignored_finding_is_still_an_answer(crash):
    failed = crash("""
        #- use training
        model(x).sum().detach().backward()  # culprit  # tapecheck: ignore[no-graph]
    """)
    assert failed.checked == []
    failed.first_answer()
