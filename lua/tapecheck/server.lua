-- Finds or starts the server of a project, and asks it to carry out commands.

local M = {}

local START_PATIENCE_MS = 60000

function M.say(message, level) vim.notify("tapecheck: " .. message, level) end

--- The client that has this buffer, or would get a file at this path.
---@param place integer|string
function M.client_for(place)
  local is_buffer = type(place) == "number"
  local client = is_buffer and vim.lsp.get_clients({ name = "tapecheck", bufnr = place })[1]
  if client then
    return client
  end
  local config = vim.deepcopy(vim.lsp.config.tapecheck)
  if type(config.root_dir) ~= "string" then
    config.root_dir = vim.fs.root(is_buffer and vim.fn.getcwd() or place, config.root_markers)
  end
  local id = vim.lsp.start(config, { attach = false, reuse_client = config.reuse_client })
  client = id and vim.lsp.get_client_by_id(id)
  if client then
    vim.wait(START_PATIENCE_MS, function() return client.initialized or client:is_stopped() end, 20)
  end
  if not (client and client.initialized) then
    return M.say("the server did not start; see :checkhealth vim.lsp", vim.log.levels.ERROR)
  end
  require("tapecheck.choices").send_to(client)
  return client
end

local running = {} -- by the command's name: how to cancel its latest request

--- `on_answer` is not called if the request fails, or if it is cancelled by a later one.
function M.execute(client, command, arguments, on_answer)
  if running[command] then
    running[command]()
  end
  local cancel
  local params = { command = command, arguments = arguments }
  local _, id = client:request("workspace/executeCommand", params, function(failure, answer)
    if running[command] ~= cancel then
      return
    end
    running[command] = nil
    if failure then
      M.say(failure.message, vim.log.levels.ERROR)
    else
      on_answer(answer)
    end
  end)
  function cancel()
    running[command] = nil
    client:cancel_request(id)
  end
  running[command] = id and cancel
end

function M.clear()
  for _, cancel in pairs(running) do
    cancel()
  end
  for _, client in ipairs(vim.lsp.get_clients({ name = "tapecheck" })) do
    for _, command in ipairs({ "tapecheck.forgetTraceback", "tapecheck.clearProblems" }) do
      client:exec_cmd({ command = command })
    end
  end
end

--- JSON's null arrives as nil or as vim.NIL, by the release of Neovim.
function M.given(value) return value ~= vim.NIL and value or nil end

return M
