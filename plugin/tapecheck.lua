-- Neovim's commands. Their code is loaded when it is first needed.

local command = vim.api.nvim_create_user_command

command("TapecheckWhy", function(call) require("tapecheck.tracebacks").explain(call) end, {
  desc = "Put the culprits of a traceback in the quickfix list: from a range, a file or @register",
  range = true,
  nargs = "?",
  complete = "file",
})

command("TapecheckWorkspace", function() require("tapecheck.problems").list() end, {
  desc = "Put the problems of the whole project in the quickfix list",
})

command("TapecheckClear", function() require("tapecheck.server").clear() end, {
  desc = "Stop :TapecheckWhy and :TapecheckWorkspace, and remove their diagnostics",
})

command("TapecheckLaunch", function(call) require("tapecheck.launches").choose(call.args) end, {
  desc = "Choose the command that this script is checked for",
  nargs = "*",
})

vim.api.nvim_create_autocmd("LspAttach", {
  group = vim.api.nvim_create_augroup("tapecheck.launches", {}),
  callback = function(event)
    local client = vim.lsp.get_client_by_id(event.data.client_id)
    if client.name == "tapecheck" then
      require("tapecheck.choices").send_to(client)
    end
  end,
})
