// The quotient of a numerator no larger than its denominator, rounded down, a bit a cycle.
// 0 / 0, which a constant stream gives, is 0.
`timescale 1ns / 1ps
`default_nettype none

module sagnac_divide #(
    parameter integer WIDTH         = 58,
    parameter integer FRACTION_BITS = 22
) (
    input  wire                   clk,
    input  wire                   rst,
    input  wire                   start,
    input  wire [      WIDTH-1:0] numerator,
    input  wire [      WIDTH-1:0] denominator,
    output wire                   done,
    output reg  [FRACTION_BITS:0] quotient
);
  wire busy;
  sagnac_step_timer #(.STEPS(FRACTION_BITS + 1)) timer (
      .clk(clk), .rst(rst), .start(start), .busy(busy), .done(done)
  );

  reg [WIDTH:0] remainder;
  reg [WIDTH-1:0] divisor;
  reg defined;

  wire [WIDTH-1:0] reduced;
  wire borrow, unused_bit;
  assign {borrow, unused_bit, reduced} = {1'b0, remainder} - {2'b0, divisor};

  always @(posedge clk) begin
    if (start) begin
      remainder <= {1'b0, numerator};
      divisor   <= denominator;
      defined   <= denominator != 0;
    end else if (busy) begin
      remainder <= {borrow ? remainder[WIDTH-1:0] : reduced, 1'b0};
      quotient  <= {quotient[FRACTION_BITS-1:0], defined && !borrow};
    end
  end
endmodule

`default_nettype wire
