// Square root, rounded down, a bit a cycle.
`timescale 1ns / 1ps
`default_nettype none

module sagnac_root #(
    parameter integer WIDTH = 58
) (
    input  wire               clk,
    input  wire               rst,
    input  wire               start,
    input  wire [2*WIDTH-1:0] radicand,
    output wire               done,
    output reg  [  WIDTH-1:0] root
);
  wire busy;
  sagnac_step_timer #(.STEPS(WIDTH)) timer (
      .clk(clk), .rst(rst), .start(start), .busy(busy), .done(done)
  );

  reg [2*WIDTH-1:0] digits;
  reg [WIDTH-1:0] remainder;  // only the last one, which nothing reads, could need more bits

  wire [WIDTH+1:0] brought_down = {remainder, digits[2*WIDTH-1-:2]};
  wire [WIDTH-1:0] reduced;
  wire [1:0] unused_bits;
  wire borrow;
  assign {borrow, unused_bits, reduced} = {1'b0, brought_down} - {1'b0, root, 2'b01};

  always @(posedge clk) begin
    if (start) begin
      digits    <= radicand;
      remainder <= 0;
      root      <= 0;
    end else if (busy) begin
      digits    <= digits << 2;
      remainder <= borrow ? brought_down[WIDTH-1:0] : reduced;
      root      <= {root[WIDTH-2:0], !borrow};
    end
  end
endmodule

`default_nettype wire
