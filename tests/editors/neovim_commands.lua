-- Neovim's commands, from a real traceback to a working file. It is run as neovim.lua is.
local repository = vim.fn.getcwd()
local home = vim.fn.tempname()
local folder = home .. "/my project"
vim.fn.mkdir(folder .. "/.git", "p")
vim.env.XDG_STATE_HOME = home

vim.opt.runtimepath:append(repository)
vim.cmd.runtime("plugin/tapecheck.lua")
vim.lsp.enable("tapecheck")
vim.fn.chdir(folder)

local said = {}
vim.notify = function(message) table.insert(said, message) end

local function wait_for(what, condition)
  assert(vim.wait(90000, condition, 20), ("timed out waiting for %s: %s"):format(what, vim.inspect(said)))
end

local function wait_to_hear(text)
  wait_for(text, function() return table.concat(said):find(text, 1, true) ~= nil end)
  said = {}
end

local function wait_for_findings(count, buffer)
  local filter = { severity = { min = vim.diagnostic.severity.WARN } }
  wait_for(count .. " findings", function() return #vim.diagnostic.get(buffer, filter) == count end)
end

--- Gives the list that the command fills.
local function quickfix_after(command)
  vim.fn.setqflist({}, "f")
  vim.cmd(command)
  wait_for(command, function() return #vim.fn.getqflist() > 0 end)
  return vim.fn.getqflist()
end

local function crash_log(script)
  local result = vim.system({ vim.env.PYTHON, script, "--shift", "--in-place" }):wait()
  return result.code ~= 0 and result.stderr or nil
end

local shifted = vim.fn.readfile(repository .. "/tests/editors/shifted.py")
vim.fn.writefile(shifted, "train.py")
vim.fn.writefile(shifted, home .. "/train.py")
local log = assert(crash_log(home .. "/train.py"))
vim.fn.writefile(vim.split(log, "\n"), "slurm 7.out")

local function expect_the_culprit(command)
  local items = quickfix_after(command)
  assert(#items == 1 and items[1].text:find("saved-tensor-modified", 1, true), vim.inspect(items))
  assert(vim.fn.expand("%:t") == "train.py", vim.fn.expand("%"))
  assert(vim.deep_equal(vim.api.nvim_win_get_cursor(0), { 13, 8 }))
  wait_for_findings(1, 0)
end

-- Pasted into a buffer, before any Python file is open.
vim.api.nvim_paste(log, true, -1)
expect_the_culprit("%TapecheckWhy")
assert(#vim.lsp.get_clients({ name = "tapecheck" }) == 1)
vim.cmd.TapecheckClear()
wait_for_findings(0)

vim.fn.setreg("a", log)
vim.cmd.enew()
expect_the_culprit("TapecheckWhy @a")
vim.fn.setreg('"', "no log")
vim.cmd.TapecheckWhy()
wait_to_hear("no traceback")

vim.cmd.enew()
vim.fn.jobstart({ "cat", "slurm 7.out" }, { term = true })
wait_for("the terminal", function() return vim.fn.search("set_detect_anomaly\\|anomaly(True", "nw") > 0 end)
expect_the_culprit("%TapecheckWhy")

vim.cmd.enew()
expect_the_culprit("TapecheckWhy slurm\\ 7.out")

local function take_action(title)
  vim.lsp.buf.code_action({ apply = true, filter = function(action) return action.title:find(title, 1, true) end })
end

take_action("Read about")
wait_for("the page", function() return vim.fn.getline(1) == "# saved-tensor-modified" end)
assert(vim.bo.readonly and #vim.api.nvim_list_wins() == 2)
vim.cmd.close()

take_action("hidden = hidden + 1")
wait_for_findings(0)
vim.cmd("silent write")
assert(not crash_log("train.py"))
local remarks = quickfix_after("TapecheckWhy @a")
assert(remarks[1].type == "" and vim.bo.buftype == "quickfix", vim.inspect(remarks))
vim.cmd.cclose()

-- The launch, which a new server is told of too.
vim.fn.writefile(shifted, "other.py")
vim.cmd.edit("other.py")
vim.cmd("TapecheckLaunch python other.py --shfit")
wait_to_hear("unrecognized arguments")
vim.cmd("TapecheckLaunch python other.py --shift --in-place")
wait_for_findings(1, 0)
local first = vim.lsp.get_clients({ name = "tapecheck" })[1]
first:stop()
wait_for("the server's end", function() return #vim.lsp.get_clients() == 0 end)
wait_for_findings(0)
vim.cmd.edit()
wait_for_findings(1, 0)
vim.fn.writefile({ "python other.py --shift" }, "run.sh")
vim.ui.select = function(items, options, choose)
  choose(vim.iter(items):find(function(item) return options.format_item(item):find("run.sh") end))
end
vim.cmd.TapecheckLaunch()
wait_for_findings(0)

-- The whole project. A file's findings are there once, whether it is open or not.
vim.fn.writefile(vim.fn.readfile(repository .. "/tests/editors/train.py"), "recurrent.py")
local problems = quickfix_after("TapecheckWorkspace")
assert(#problems == 1 and problems[1].lnum == 15, vim.inspect(problems))
wait_to_hear("findings: 1, files checked: 3")
vim.cmd.cfirst()
assert(vim.fn.expand("%:t") == "recurrent.py")
wait_for("the hints of an open file", function() return #vim.diagnostic.get(0) > 1 end)
wait_for_findings(1)
vim.cmd.bdelete()
wait_for("the list alone", function() return #vim.diagnostic.get() == 1 end)
vim.fn.delete("recurrent.py")
wait_for_findings(0)

io.write(("Neovim %s: the commands passed\n"):format(tostring(vim.version())))
