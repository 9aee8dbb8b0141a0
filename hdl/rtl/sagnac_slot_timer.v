// Counts the cycles of a slot. It never stops: a slot without a sample is marked not valid.
// Every lane has its own, all in step since reset, so that no control signal crosses the chip.
`timescale 1ns / 1ps
`default_nettype none

module sagnac_slot_timer #(
    parameter integer PASSES = 13
) (
    input  wire                      clk,
    input  wire                      rst,
    output reg  [$clog2(PASSES)-1:0] pass,
    output reg                       slot_ends
);
  localparam integer LAST_BUT_ONE = PASSES - 2;

  always @(posedge clk) begin
    pass      <= rst || slot_ends ? 0 : pass + 1'b1;
    slot_ends <= !rst && pass == LAST_BUT_ONE[$clog2(PASSES)-1:0];
  end
endmodule

`default_nettype wire
