"""Edits keep the user's comments, layout and names. `check_fix` also tries tabs and CRLF."""

from snippets import check_fix


def test_a_comment_on_a_rewritten_line():
    check_fix(
        """
        #- use leaves
        y = a.exp()
        # Add the skip connection.
      - y += b  # 残差  # error: saved-tensor-modified
      + y = y + b  # 残差
        y.sum().backward()
    """,
        safe=True,
    )


def test_names_in_chinese():
    check_fix(
        """
        #- use leaves
        输出 = a.exp()
      - print("结果"); 输出 += b  # error: saved-tensor-modified
      + print("结果"); 输出 = 输出 + b
        输出.sum().backward()
    """,
        safe=True,
    )


def test_comments_inside_the_culprit():
    check_fix(
        """
        #- use leaves
        y = a.exp()
      + y = y.clone()
        y += (  # both skips  # error: saved-tensor-modified
            a  # the first
            * b  # the second
        )
        y.sum().backward()
    """,
        safe=True,
    )


def test_a_moved_line_takes_its_comment_along():
    check_fix(
        """
        #- use training
        for batch in batches:
            model(batch).sum().backward()
      -     optimizer.zero_grad()  # start afresh  # warning: step-without-gradients
            optimizer.step()  # learn
      +     optimizer.zero_grad()  # start afresh
    """,
        safe=False,
    )


def test_a_wrapped_statement_of_several_lines():
    check_fix(
        """
        #- use leaves
        a.square().sum().backward()
      - a.sub_(  # descend  # error: leaf-modified
      -     0.1 * a.grad,
      - )
      + with torch.no_grad():
      +     a.sub_(  # descend
      +         0.1 * a.grad,
      +     )
    """,
        safe=True,
    )


def test_two_spaces_of_indentation():
    check_fix(
        """
        import torch
        weight = torch.ones(3, requires_grad=True)
        for _ in range(2):
          weight.sum().backward()
      -   weight -= weight.grad  # error: leaf-modified
      +   with torch.no_grad():
      +     weight -= weight.grad
    """,
        safe=True,
    )


def test_a_keyword_added_after_a_trailing_comma():
    check_fix(
        """
        #- use training
        y = model(x)
        y.square().backward(  # error: backward-twice
            x,  # the weights
      +     retain_graph=True,
        )
        y.sum().backward()
    """,
        safe=True,
    )


def test_a_one_line_loop_is_unfolded():
    check_fix(
        """
        #- use training
        model(x).sum().backward()
      - for p in model.parameters(): p -= 0.1 * p.grad  # error: leaf-modified
      + for p in model.parameters():
      +     with torch.no_grad():
      +         p -= 0.1 * p.grad
    """,
        safe=True,
    )


def test_statements_that_share_a_line_are_unfolded_around_a_block():
    check_fix(
        """
        #- use leaves
        for _ in range(2):
      -     a.sum().backward(); a -= a.grad; a.grad.zero_()  # descend  # error: leaf-modified
      +     a.sum().backward()
      +     with torch.no_grad():
      +         a -= a.grad
      +     a.grad.zero_()  # descend
    """,
        safe=True,
    )


def test_a_statement_is_added_to_a_one_line_loop():
    check_fix(
        """
        #- use recurrence
      - for b in batches: state = cell(b, state); update(state.sum())  # error: backward-twice
      + for b in batches: state = cell(b, state); update(state.sum()); state = state.detach()
    """,
        safe=False,
    )


def test_a_statement_is_removed_from_its_line():
    check_fix(
        """
        #- use training
        loss = model(x).square().sum()
      - loss.backward(); loss.backward(); optimizer.step()  # error: backward-twice
      + loss.backward(); optimizer.step()
    """,
        safe=False,
    )


def test_a_string_of_several_lines_is_not_indented():
    check_fix(
        """
        #- use leaves
        a.sum().backward()
      - a -= a.grad * len('''one  # error: leaf-modified
      - two''')
      + with torch.no_grad():
      +     a -= a.grad * len('''one
      + two''')
    """,
        safe=True,
    )


def test_an_alias_of_torch():
    check_fix(
        """
        import torch as th
        weight = th.ones(3, requires_grad=True)
        weight.sum().backward()
      - weight -= weight.grad  # error: leaf-modified
      + with th.no_grad():
      +     weight -= weight.grad
    """,
        safe=True,
    )


def test_a_name_imported_from_torch():
    check_fix(
        """
        from torch import ones, stack, tensor
        weight = ones(3, requires_grad=True)
      - tensor([weight.sum(), weight.mean()]).sum().backward()  # error: no-graph
      + stack([weight.sum(), weight.mean()]).sum().backward()
    """,
        safe=False,
    )


def test_a_missing_import_is_added():
    check_fix(
        """
        "Sets up a layer."
      + import torch
        from torch import nn
        layer = nn.Linear(4, 4)
      - layer.bias.zero_()  # error: leaf-modified
      + with torch.no_grad():
      +     layer.bias.zero_()
    """,
        safe=True,
    )
