-- Sends prepared HTTP requests in rotation, with new random hex digits over every placeholder.
-- Arguments: a seed, the placeholder (a multiple of 8 long), then one file a request.
-- wrk shares the machine with the server, so the digits are written in place and nothing is rebuilt.
local bit, ffi = require("bit"), require("ffi")

local HEX = ffi.new("char[17]", "0123456789abcdef")
local templates, turn = {}, 0

function init(args)
  math.randomseed(tonumber(args[1]))
  local placeholder = args[2]
  for index = 3, #args do
    local file = assert(io.open(args[index], "rb"))
    local text = file:read("*a")
    file:close()
    local words = {} -- offsets of the runs of 8 digits
    local first, last = text:find(placeholder, 1, true)
    while first do
      for offset = first - 1, last - 8, 8 do words[#words + 1] = offset end
      first, last = text:find(placeholder, last + 1, true)
    end
    templates[#templates + 1] = { text = text, words = words, bytes = ffi.new("char[?]", #text + 1, text) }
  end
end

function request()
  turn = turn % #templates + 1
  local template = templates[turn]
  local bytes, words = template.bytes, template.words
  if #words == 0 then return template.text end
  for index = 1, #words do
    local random = bit.tobit(math.random(0, 0xffffffff))
    for digit = 0, 7 do
      bytes[words[index] + digit] = HEX[bit.band(bit.rshift(random, 4 * digit), 15)]
    end
  end
  return ffi.string(bytes, #template.text)
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format(
    '{"answered": %d, "seconds": %f, "p50_ms": %f, "p99_ms": %f, "refused": %d, "lost": %d}',
    summary.requests, summary.duration / 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
    errors.status, errors.connect + errors.read + errors.write + errors.timeout))
end
