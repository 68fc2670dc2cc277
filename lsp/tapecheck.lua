-- With this repository on the runtime path: vim.lsp.enable("tapecheck")

-- Neovim 0.12 asks for lenses after each edit, once they are enabled. 0.11 has to be told when to ask.
local follows_lenses = vim.lsp.codelens.enable ~= nil
local group = vim.api.nvim_create_augroup("tapecheck", { clear = false })

local function ask_for_lenses(buffer)
  if not follows_lenses then
    vim.lsp.codelens.refresh({ bufnr = buffer })
  elseif vim.lsp.codelens.is_enabled({ bufnr = buffer }) then
    vim.lsp.codelens.enable(false, { bufnr = buffer })
    vim.lsp.codelens.enable(true, { bufnr = buffer })
  end
end

local function show_lenses(buffer)
  if follows_lenses then
    vim.lsp.codelens.enable(true, { bufnr = buffer })
    return
  end
  ask_for_lenses(buffer)
  vim.api.nvim_clear_autocmds({ group = group, buffer = buffer })
  vim.api.nvim_create_autocmd({ "TextChanged", "InsertLeave" }, {
    group = group,
    buffer = buffer,
    callback = function() ask_for_lenses(buffer) end,
  })
end

-- 0.11 has no handler for this, and that of 0.12 passes over a buffer that was ever edited.
local function on_lens_refresh(_, _, context)
  for buffer in pairs(vim.lsp.get_client_by_id(context.client_id).attached_buffers) do
    ask_for_lenses(buffer)
  end
  return vim.NIL
end

-- Beside the code and read-only, where the server would have it replace the code.
local function show_rule(command)
  vim.cmd("sview " .. vim.fn.fnameescape(vim.uri_to_fname(command.arguments[1])))
end

-- Not `on_attach`, which would replace the one that a user sets for all servers.
vim.api.nvim_clear_autocmds({ group = group, event = "LspAttach" })
vim.api.nvim_create_autocmd("LspAttach", {
  group = group,
  callback = function(event)
    local client = vim.lsp.get_client_by_id(event.data.client_id)
    local is_wanted = vim.tbl_get(client.settings, "tapecheck", "codeLens") ~= false
    if client.name == "tapecheck" and is_wanted then
      show_lenses(event.buf)
    end
  end,
})

---@type vim.lsp.Config
return {
  cmd = { "tapecheck", "server" },
  filetypes = { "python" },
  root_markers = { "tapecheck.toml", "pyproject.toml", ".git" },
  capabilities = { workspace = { codeLens = { refreshSupport = true } } },
  commands = { ["tapecheck.showRule"] = show_rule },
  handlers = { ["workspace/codeLens/refresh"] = on_lens_refresh },
}
