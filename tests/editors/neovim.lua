-- nvim --clean --headless -n -l tests/editors/neovim.lua, with `tapecheck` on PATH.
local repository = vim.fn.getcwd()
local folder = vim.fn.tempname() .. "/my project"
vim.fn.mkdir(folder .. "/.git", "p")
vim.env.XDG_STATE_HOME = folder

vim.opt.runtimepath:append(repository)
vim.lsp.enable("tapecheck")

local function wait_for(what, condition)
  assert(vim.wait(90000, condition, 20), "timed out waiting for " .. what)
end

local function findings()
  return vim.diagnostic.get(0, { severity = { min = vim.diagnostic.severity.WARN } })
end

local function runs(path)
  local result = vim.system({ vim.env.PYTHON, path }):wait()
  return result.code == 0, result.stderr
end

-- CRLF, and text before the culprit whose bytes and UTF-16 units differ.
local before = "    备注 = '🔥'; "
local lines = vim.fn.readfile(repository .. "/tests/editors/train.py")
lines[#lines] = before .. "state = following"
local path = folder .. "/train.py"
vim.fn.writefile(vim.tbl_map(function(line) return line .. "\r" end, lines), path)
assert(select(2, runs(path)):find("a second time"), "the script should fail under PyTorch")

vim.cmd.edit(vim.fn.fnameescape(path))
wait_for("the diagnostic", function() return #findings() > 0 end)
-- The server answers in turn, so a second copy, pushed or pulled, would come before this hover.
local client = vim.lsp.get_clients({ name = "tapecheck" })[1]
vim.api.nvim_win_set_cursor(0, { #lines, #before })
local at_cursor = vim.lsp.util.make_position_params(0, client.offset_encoding)
local hover = client:request_sync("textDocument/hover", at_cursor, 90000, 0)
assert(hover.result.contents.value:find("freed on line 13"), vim.inspect(hover))
wait_for("every answer", function() return vim.tbl_isempty(client.requests) end)
assert(#findings() == 1, vim.inspect(findings()))
local finding = findings()[1]
assert(finding.code == "backward-twice" and finding.source == "tapecheck", vim.inspect(finding))
assert(finding.lnum == #lines - 1 and finding.col == #before, vim.inspect(finding))

vim.lsp.buf.hover()
wait_for("the hover's window", function() return vim.b.lsp_floating_preview end)
local shown = vim.fn.getbufline(vim.fn.winbufnr(vim.b.lsp_floating_preview), 1, "$")
shown = table.concat(shown, "\n")
assert(shown:find("freed on line 13.", 1, true) and not shown:find("\\", 1, true), shown)

vim.lsp.buf.code_action({ apply = true, filter = function(action) return action.isPreferred end })
wait_for("the fix", function() return #findings() == 0 end)
lines[#lines] = before .. "state = following.detach()"
assert(vim.deep_equal(vim.api.nvim_buf_get_lines(0, 0, -1, true), lines))
vim.cmd("silent write")
assert(runs(path))

-- Only the full analysis, which follows a pause, takes a branch that is off by default.
vim.api.nvim_buf_set_lines(0, -1, -1, true, {
  "import argparse",
  "parser = argparse.ArgumentParser()",
  "parser.add_argument('--again', action='store_true')",
  "if parser.parse_args().again:",
  "    error.backward()",
})
wait_for("the finding that follows a pause", function() return #findings() == 1 end)

-- A change on disk comes with no edit that would make Neovim ask.
vim.fn.writefile({ 'ignore = ["backward-twice"]' }, folder .. "/tapecheck.toml")
wait_for("the change on disk", function() return #findings() == 0 end)

-- Lenses, as they are drawn: over the line in 0.12, and after it in 0.11.
local function lenses()
  vim.cmd.redraw()
  local drawn = {}
  for _, mark in ipairs(vim.api.nvim_buf_get_extmarks(0, -1, 0, -1, { details = true })) do
    for _, chunk in ipairs(mark[4].virt_text or (mark[4].virt_lines or {})[1] or {}) do
      if chunk[2] == "LspCodeLens" then
        table.insert(drawn, ("%d: %s"):format(mark[2] + 1, chunk[1]))
      end
    end
  end
  return drawn
end

local function wait_for_lenses(...)
  local expected = { ... }
  wait_for(vim.inspect(expected), function() return vim.deep_equal(lenses(), expected) end)
end

local function hover_on(line, word)
  vim.api.nvim_win_set_cursor(0, { line, vim.fn.getline(line):find(word, 1, true) - 1 })
  local params = vim.lsp.util.make_position_params(0, client.offset_encoding)
  return client:request_sync("textDocument/hover", params, 90000, 0).result.contents.value
end

path = folder .. "/autoencoder.py"
vim.fn.writefile(vim.fn.readfile(repository .. "/tests/editors/autoencoder.py"), path)
assert(runs(path))
vim.cmd.edit(vim.fn.fnameescape(path))
wait_for_lenses("15: trains encoder, decoder", "18: lost track at autoencoder.py:7")
assert(hover_on(15, "backward"):find("`sparsity` trains `encoder`.", 1, true))
assert(hover_on(16, "step"):find("Updates `encoder` and `decoder`", 1, true))
assert(hover_on(16, "optimizer"):find("Holds `encoder` and `decoder`", 1, true))
assert(hover_on(12, "encoder"):find("`optimizer.step()` on line 16 updates it", 1, true))

vim.api.nvim_win_set_cursor(0, { 18, 4 })
vim.lsp.codelens.run()
wait_for("the jump to the gap", function() return vim.fn.line(".") == 7 end)

vim.api.nvim_buf_set_lines(0, 8, 8, true, { "decoder.requires_grad_(False)" })
wait_for_lenses("16: trains encoder", "19: lost track at autoencoder.py:7")
vim.fn.writefile({ 'exclude = ["autoencoder.py"]' }, folder .. "/tapecheck.toml")
wait_for_lenses()

io.write(("Neovim %s: passed\n"):format(tostring(vim.version())))
