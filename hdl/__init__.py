"""The FPGA correlator: its Verilog, a bit-true model of it, and the means to simulate and synthesise it."""
