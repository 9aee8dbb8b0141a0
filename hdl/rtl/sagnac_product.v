// A signed product in three cycles. Multiplier blocks lie in one row of the chip, often far from
// the logic they serve: the outer registers have no other job, so they can sit beside the block.
`timescale 1ns / 1ps
`default_nettype none

module sagnac_product #(
    parameter integer WIDTH = 16
) (
    input  wire               clk,
    input  wire [  WIDTH-1:0] a,
    input  wire [  WIDTH-1:0] b,
    output reg  [2*WIDTH-1:0] product
);
  reg signed [WIDTH-1:0] near_a, near_b;
  reg signed [2*WIDTH-1:0] near_product;

  always @(posedge clk) begin
    near_a       <= a;
    near_b       <= b;
    near_product <= near_a * near_b;
    product      <= near_product;
  end
endmodule

`default_nettype wire
