-- The chosen launches, as a command by its script's URI, kept in Neovim's state folder.

local M = {}

local function file() return vim.fs.joinpath(vim.fn.stdpath("state"), "tapecheck-launches.json") end

function M.read()
  local is_read, choices = pcall(function() return vim.json.decode(vim.fn.readfile(file())[1]) end)
  return is_read and type(choices) == "table" and choices or {}
end

function M.send_to(client)
  local choices = M.read()
  local configured = vim.tbl_get(client.settings, "tapecheck", "launches") or {}
  local settings = { tapecheck = { launches = vim.tbl_extend("force", configured, choices) } }
  client:notify("workspace/didChangeConfiguration", { settings = settings })
end

--- Without a command, the choice is forgotten.
function M.set(script, command)
  local choices = M.read()
  choices[script] = command
  vim.fn.mkdir(vim.fs.dirname(file()), "p")
  vim.fn.writefile({ vim.json.encode(choices) }, file())
  vim.iter(vim.lsp.get_clients({ name = "tapecheck" })):each(M.send_to)
end

return M
