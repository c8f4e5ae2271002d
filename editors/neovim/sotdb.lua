-- Needs the nvim-dap plugin. Copy this to ~/.config/nvim/after/plugin/.
local dap = require("dap")

dap.adapters.sotdb = { type = "executable", command = "sotdb", args = { "dap" } }

dap.configurations.python = vim.list_extend(dap.configurations.python or {}, {
  { type = "sotdb", request = "launch", name = "sotdb: this file", program = "${file}" },
  {
    type = "sotdb",
    request = "launch",
    name = "sotdb: a recording",
    recording = function()
      return vim.fn.input("Recording: ", "", "file")
    end,
  },
})
