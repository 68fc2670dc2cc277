-- :TapecheckWorkspace

local server = require("tapecheck.server")

local M = {}

function M.list()
  local client = server.client_for(0)
  if not client then
    return
  end
  server.say("checking the project; :TapecheckClear stops it")
  local folder = vim.uri_from_fname(vim.fn.getcwd())
  server.execute(client, "tapecheck.listProblems", { folder }, function(summary)
    if not server.given(summary) then
      return
    end
    local diagnostics = vim.diagnostic.get(nil, {
      namespace = vim.lsp.diagnostic.get_namespace(client.id),
      severity = { min = vim.diagnostic.severity.INFO },
    })
    local items = vim.diagnostic.toqflist(diagnostics)
    vim.fn.setqflist({}, " ", { title = "tapecheck workspace", items = items })
    vim.cmd("botright cwindow")
    local counts = "findings: %d, files checked: %d, not checked: %d"
    server.say(counts:format(summary.findings, summary.checked, summary.unchecked))
  end)
end

return M
