// Removes the means from a sum of products without dividing: count * dot - a_sum * b_sum.
// Both products build up together by Horner's rule. Partial results may wrap; the last cannot.
`timescale 1ns / 1ps
`default_nettype none

module sagnac_centre #(
    parameter integer SUM_BITS = 30,
    parameter integer DOT_BITS = 46,
    parameter integer WIDTH    = 59
) (
    input  wire                clk,
    input  wire                rst,
    input  wire                start,
    input  wire [SUM_BITS-1:0] count,
    input  wire [DOT_BITS-1:0] dot,      // must hold until done
    input  wire [SUM_BITS-1:0] a_sum,
    input  wire [SUM_BITS-1:0] b_sum,    // must hold until done
    output wire                done,
    output reg  [   WIDTH-1:0] centred
);
  wire busy;
  sagnac_step_timer #(.STEPS(SUM_BITS)) timer (
      .clk(clk), .rst(rst), .start(start), .busy(busy), .done(done)
  );

  reg [SUM_BITS-1:0] count_bits, a_bits;
  reg [WIDTH-1:0] term;

  wire [WIDTH-1:0] wide_dot = {{(WIDTH - DOT_BITS + 1) {dot[DOT_BITS-1]}}, dot[DOT_BITS-2:0]};
  wire [WIDTH-1:0] wide_b = {{(WIDTH - SUM_BITS) {b_sum[SUM_BITS-1]}}, b_sum};

  always @(posedge clk) begin
    if (start) begin
      // The sign bit of a_sum has negative weight, and that of count is always zero.
      term       <= a_sum[SUM_BITS-1] ? wide_b : 0;
      count_bits <= count << 1;
      a_bits     <= a_sum << 1;
      centred    <= 0;
    end else if (busy) begin
      term       <= (count_bits[SUM_BITS-1] ? wide_dot : 0) - (a_bits[SUM_BITS-1] ? wide_b : 0);
      count_bits <= count_bits << 1;
      a_bits     <= a_bits << 1;
      centred    <= (centred << 1) + term;
    end
  end
endmodule

`default_nettype wire
