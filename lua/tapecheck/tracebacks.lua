-- :TapecheckWhy

local server = require("tapecheck.server")

local M = {}

--- A terminal buffer breaks long lines at the window's edge.
local function unwrapped(lines)
  local window = vim.fn.getwininfo(vim.api.nvim_get_current_win())[1]
  local width = window.width - window.textoff
  local function with_its_end(line) return vim.fn.strwidth(line) == width and line or line .. "\n" end
  return table.concat(vim.tbl_map(with_its_end, lines))
end

--- What `tapecheck.why` is asked, in turn, until one holds a traceback.
local function requests_for(call)
  if call.range > 0 then
    local lines = vim.api.nvim_buf_get_lines(0, call.line1 - 1, call.line2, true)
    return { { log = vim.bo.buftype == "terminal" and unwrapped(lines) or table.concat(lines, "\n") } }
  elseif call.args:match("^@.$") then
    return { { log = vim.fn.getreg(call.args:sub(2)) } }
  elseif call.args ~= "" then
    return { { file = vim.uri_from_fname(vim.fn.fnamemodify(call.fargs[1], ":p")) } }
  end
  local registers = vim.fn.has("clipboard") == 1 and { "+", '"' } or { '"' }
  return vim.tbl_map(function(name) return { log = vim.fn.getreg(name) } end, registers)
end

local function item_of(told, client)
  local place, item = server.given(told.place), {}
  local text = told.rule and ("%s [%s]"):format(told.message, told.rule) or told.message
  if place and server.given(place.cell) then
    item = { filename = vim.uri_to_fname(place.uri), lnum = 1 }
    text = ("cell %d, line %d: %s"):format(place.cell, place.range.start.line + 1, text)
  elseif place then
    item = vim.lsp.util.locations_to_items({ place }, client.offset_encoding)[1]
  end
  item.text, item.type = text, told.severity and told.severity:sub(1, 1):upper()
  return item
end

local function show(explanation, client)
  local answers, remarks = explanation.answers, explanation.remarks
  if #answers == 0 and #remarks == 1 and not server.given(remarks[1].place) then
    return server.say(remarks[1].message, vim.log.levels.WARN)
  end
  local told = vim.list_extend(vim.list_slice(answers), remarks)
  local items = vim.tbl_map(function(each) return item_of(each, client) end, told)
  vim.fn.setqflist({}, " ", { title = "tapecheck why", items = items })
  if #told > 1 or #answers == 0 then
    vim.cmd("botright copen")
  end
  if #answers > 0 then
    vim.cmd.cfirst()
  end
end

local function ask(client, requests)
  local request = requests[1]
  request.near = not client.root_dir and vim.uri_from_fname(vim.fn.getcwd()) or nil
  server.execute(client, "tapecheck.why", { request }, function(explanation)
    local first = explanation.answers[1]
    local owner = first and server.client_for(vim.uri_to_fname(first.place.uri))
    if not explanation.hasTraceback and #requests > 1 then
      ask(client, vim.list_slice(requests, 2))
    elseif owner and owner.id ~= client.id and not request.is_repeated then
      -- The culprit is in a project within this one, whose own server must offer the fix.
      ask(owner, { vim.tbl_extend("force", request, { is_repeated = true }) })
    else
      show(explanation, client)
    end
  end)
end

function M.explain(call)
  local requests = requests_for(call)
  local client = server.client_for(0)
  if client then
    server.say("looking for the culprit; :TapecheckClear stops it")
    ask(client, requests)
  end
end

return M
