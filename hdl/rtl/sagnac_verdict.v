// Judges a window's peak and offers the result on an AXI4-Stream until it is taken.
// The next sweep waits for that, so a result is never overwritten.
`timescale 1ns / 1ps
`default_nettype none

module sagnac_verdict #(
    parameter integer MAX_LAG = 128
) (
    input  wire         clk,
    input  wire         rst,
    input  wire [ 22:0] min_peak,
    input  wire [ 22:0] max_rival,
    input  wire         start,
    input  wire [ 15:0] lag,
    input  wire [ 23:0] peak,
    input  wire [ 23:0] below,
    input  wire [ 23:0] above,
    input  wire [ 22:0] rival,
    output reg  [127:0] tdata,
    output reg          tvalid,
    input  wire         tready
);
  localparam integer MIN_LAG = -MAX_LAG;

  function [23:0] twos_complement(input [23:0] score);
    twos_complement = score[23] ? -{1'b0, score[22:0]} : score;
  endfunction

  wire scaled;
  wire [23:0] rival_limit;
  wire [21:0] unused_fraction;
  sagnac_serial_multiply #(.WIDTH(23)) scale (
      .clk(clk), .rst(rst), .start(start), .a(peak[22:0]), .b(max_rival),
      .done(scaled), .product({rival_limit, unused_fraction})
  );

  reg judged, silent, too_low, rivalled, at_limit;
  wire [3:0] faults = {at_limit, rivalled, too_low, silent};

  always @(posedge clk) begin
    if (start) too_low <= peak[22:0] < min_peak;
    silent   <= peak[22:0] == 0;
    rivalled <= {1'b0, rival} > rival_limit;
    at_limit <= lag == MAX_LAG[15:0] || lag == MIN_LAG[15:0];
    judged   <= scaled;

    if (tready) tvalid <= 0;
    if (judged) begin
      tvalid <= 1;
      tdata <= {
        1'b0, rival, twos_complement(above), twos_complement(below), twos_complement(peak),
        lag, 11'b0, faults, faults == 0
      };
    end
    if (rst) {judged, tvalid} <= 0;
  end
endmodule

`default_nettype wire
