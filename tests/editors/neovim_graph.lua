-- nvim --clean --headless -n -l tests/editors/neovim_graph.lua, with `tapecheck` on PATH.
local repository = vim.fn.getcwd()
local folder = vim.fn.tempname()
vim.fn.mkdir(folder .. "/.git", "p")
vim.env.XDG_STATE_HOME = folder

-- In place of the browser.
local opened = folder .. "/opened"
vim.fn.writefile({ "#!/bin/sh", ('echo "$1" > "%s"'):format(opened) }, folder .. "/xdg-open")
vim.fn.setfperm(folder .. "/xdg-open", "rwx------")
vim.env.PATH = folder .. ":" .. vim.env.PATH

vim.opt.runtimepath:append(repository)
vim.lsp.enable("tapecheck")

local function wait_for(what, condition)
  assert(vim.wait(120000, condition, 20), "timed out waiting for " .. what)
end

vim.fn.writefile(vim.fn.readfile(repository .. "/tests/editors/autoencoder.py"), folder .. "/a.py")
vim.cmd.edit(vim.fn.fnameescape(folder .. "/a.py"))
wait_for("the server", function() return #vim.lsp.get_clients({ bufnr = 0 }) == 1 end)
vim.api.nvim_win_set_cursor(0, { 15, 0 })
vim.lsp.buf.code_action({ apply = true })
wait_for("the browser", function() return vim.fn.getfsize(opened) > 0 end)
local page = table.concat(vim.fn.readfile(vim.uri_to_fname(vim.fn.readfile(opened)[1])))
assert(page:find("trains <code>encoder</code>, <code>decoder</code>", 1, true), page)

io.write(("Neovim %s, the graph: passed\n"):format(tostring(vim.version())))
