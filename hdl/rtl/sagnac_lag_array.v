// Sums prompt[t] * delayed[t - lag] over a window for every lag from 0 to MAX_LAG.
// The lanes finish one slot apart, so the sums leave them one a cycle, in order of lag.
`timescale 1ns / 1ps
`default_nettype none

module sagnac_lag_array #(
    parameter integer SAMPLE_WIDTH = 16,
    parameter integer DOT_BITS     = 46,
    parameter integer MAX_LAG      = 128,
    parameter integer LANES        = 10,
    parameter integer PASSES       = 13
) (
    input  wire                         clk,
    input  wire                         rst,
    input  wire                         valid,
    input  wire                         first,
    input  wire                         last,
    input  wire [     SAMPLE_WIDTH-1:0] prompt,
    input  wire [     SAMPLE_WIDTH-1:0] delayed,
    output reg                          stored,     // pulses when a bank is complete
    input  wire                         read_bank,
    input  wire [$clog2(MAX_LAG+1)-1:0] read_lag,
    output wire [         DOT_BITS-1:0] dot         // two cycles after the address
);
  localparam integer LAG_BITS = $clog2(MAX_LAG + 1);
  localparam integer TOP_LAG = LANES * PASSES - 1;  // the last lane may run past MAX_LAG
  localparam integer COUNT_BITS = $clog2(TOP_LAG + 2);

  genvar i;
  generate
    for (i = 0; i < LANES; i = i + 1) begin : stage
      localparam integer LINK_BITS = 3 + 2 * SAMPLE_WIDTH;
      wire in_valid, in_first, in_last, out_valid, out_first, out_last, emitted;
      wire [SAMPLE_WIDTH-1:0] in_prompt, in_delayed, out_prompt, older;
      wire [DOT_BITS-1:0] total;
      wire [DOT_BITS:0] gathered;  // {emitted, total}, ORed over the lanes up to this one

      if (i == 0) begin : head
        assign {in_valid, in_first, in_last} = {valid, first, last};
        assign in_prompt = prompt;
        assign in_delayed = delayed;
        assign gathered = {emitted, total};
      end else begin : chained
        assign in_valid = stage[i-1].out_valid;
        assign in_first = stage[i-1].out_first;
        assign in_last = stage[i-1].out_last;
        assign in_prompt = stage[i-1].out_prompt;
        assign in_delayed = stage[i-1].older;
        assign gathered = {emitted, total} | stage[i-1].gathered;
      end
      if (i == LANES - 1) begin : tail
        wire [LINK_BITS-1:0] unused = {out_valid, out_first, out_last, out_prompt, older};
      end

      sagnac_lane #(.SAMPLE_WIDTH(SAMPLE_WIDTH), .DOT_BITS(DOT_BITS), .PASSES(PASSES)) lane (
          .clk(clk), .rst(rst), .in_valid(in_valid), .in_first(in_first), .in_last(in_last),
          .in_prompt(in_prompt), .in_delayed(in_delayed),
          .valid(out_valid), .first(out_first), .last(out_last), .prompt(out_prompt),
          .older(older), .emitted(emitted), .total(total)
      );
    end
  endgenerate

  reg [DOT_BITS-1:0] finished;
  reg [COUNT_BITS-1:0] lag;
  reg arrived, bank;

  wire complete = arrived && lag == TOP_LAG[COUNT_BITS-1:0];

  always @(posedge clk) begin
    {arrived, finished} <= stage[LANES-1].gathered;
    if (arrived) lag <= complete ? 0 : lag + 1'b1;
    if (complete) bank <= !bank;
    stored <= complete;
    if (rst) {arrived, lag, bank, stored} <= 0;
  end

  sagnac_memory #(.WIDTH(DOT_BITS), .ADDRESS_BITS(LAG_BITS + 1)) dots (
      .clk(clk), .write(arrived && lag <= MAX_LAG[COUNT_BITS-1:0]),
      .write_address({bank, lag[LAG_BITS-1:0]}), .write_data(finished),
      .read_address({read_bank, read_lag}), .read_data(dot)
  );
endmodule

`default_nettype wire
