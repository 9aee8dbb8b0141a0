// Keeps the two highest local maxima of the scores' magnitudes: the peak and its rival.
// Scores are sign and magnitude, come in order of lag, and count as 0 beyond the range.
// Of equal peaks the first wins, and where every score is 0 the lag is 0.
`timescale 1ns / 1ps
`default_nettype none

module sagnac_peak_search #(
    parameter integer MAX_LAG = 128
) (
    input  wire        clk,
    input  wire        rst,
    input  wire        clear,
    input  wire        scored,
    input  wire [23:0] score,
    output reg         done,
    output reg  [15:0] lag,
    output reg  [23:0] peak,
    output reg  [23:0] below,   // the score at lag - 1
    output reg  [23:0] above,   // the score at lag + 1
    output reg  [22:0] rival
);
  localparam integer BEFORE_FIRST = -MAX_LAG - 2;
  localparam integer LAST_BUT_ONE = MAX_LAG - 1;

  reg [23:0] left, middle, right;
  reg [15:0] middle_lag;
  reg comparing, updating, flushing, is_summit, beats_peak, beats_rival;

  // A score is judged when its successor comes, so a zero is shifted in after the last.
  always @(posedge clk) begin
    if (scored || flushing) begin
      {left, middle, right} <= {middle, right, flushing ? 24'd0 : score};
      middle_lag <= middle_lag + 1'b1;
    end
    comparing <= scored || flushing;

    is_summit   <= middle[22:0] > left[22:0] && middle[22:0] >= right[22:0];
    beats_peak  <= middle[22:0] > peak[22:0];
    beats_rival <= middle[22:0] > rival;
    updating    <= comparing;

    if (updating && is_summit) begin
      if (beats_peak) {lag, below, peak, above} <= {middle_lag, left, middle, right};
      if (beats_rival) rival <= beats_peak ? peak[22:0] : middle[22:0];
    end
    flushing <= updating && middle_lag == LAST_BUT_ONE[15:0];
    done     <= updating && middle_lag == MAX_LAG[15:0];

    if (clear) begin
      {middle, right} <= 0;
      {lag, below, peak, above, rival} <= 0;
      middle_lag <= BEFORE_FIRST[15:0];
    end
    if (rst) {comparing, updating, flushing, done} <= 0;
  end
endmodule

`default_nettype wire
