-- With this repository on the runtime path: vim.lsp.enable("tapecheck")
---@type vim.lsp.Config
return {
  cmd = { "tapecheck", "server" },
  filetypes = { "python" },
  root_markers = { "tapecheck.toml", "pyproject.toml", ".git" },
}
