-- :TapecheckLaunch

local choices = require("tapecheck.choices")
local server = require("tapecheck.server")

local M = {}

local function choose_typed(client, script, command)
  server.execute(client, "tapecheck.tryLaunch", { script, command }, function(refusal)
    if server.given(refusal) then
      server.say(refusal, vim.log.levels.ERROR)
    else
      choices.set(script, command)
    end
  end)
end

local function choose_among(offered, script)
  local current = choices.read()[script]
  local items = { { label = "Automatic" }, { label = "Defaults", command = "" } }
  for _, launch in ipairs(offered) do
    local origin = server.given(launch.foundIn) or "the setting launches"
    local label = ("%s (%s)"):format(launch.command, origin)
    table.insert(items, { label = label, command = launch.command })
  end
  if not vim.iter(items):any(function(item) return item.command == current end) then
    table.insert(items, { label = current .. " (typed)", command = current })
  end
  vim.ui.select(items, {
    prompt = "Check this script as it is started by",
    format_item = function(item) return item.label .. (item.command == current and " *" or "") end,
  }, function(item)
    if item then
      choices.set(script, item.command)
    end
  end)
end

function M.choose(command)
  local client = vim.lsp.get_clients({ name = "tapecheck", bufnr = 0 })[1]
  local script = vim.uri_from_bufnr(0)
  if not client then
    server.say("open the script whose launch you want to choose", vim.log.levels.WARN)
  elseif command ~= "" then
    choose_typed(client, script, command)
  else
    server.execute(client, "tapecheck.launches", { script }, function(offered)
      choose_among(offered, script)
    end)
  end
end

return M
