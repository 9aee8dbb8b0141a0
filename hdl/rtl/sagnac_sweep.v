// Steps through a full bank from lag -MAX_LAG to +MAX_LAG, holding each for INTERVAL cycles.
// It begins only once the previous result has been taken, so no later stage ever has to stall.
`timescale 1ns / 1ps
`default_nettype none

module sagnac_sweep #(
    parameter integer WINDOW    = 10000,
    parameter integer MAX_LAG   = 128,
    parameter integer PAIR_BITS = 15,
    parameter integer INTERVAL  = 59
) (
    input  wire                         clk,
    input  wire                         rst,
    input  wire                         bank_filled,
    output reg                          bank_freed,
    input  wire                         result_taken,
    output reg                          begins,
    output reg                          bank,
    output reg  [$clog2(MAX_LAG+1)-1:0] late,          // the lag where positive, else 0
    output reg  [$clog2(MAX_LAG+1)-1:0] early,         // minus the lag where negative, else 0
    output reg  [        PAIR_BITS-1:0] overlap,       // pairs in this lag's sums
    output reg                          lag_ready      // pulses when those sums have been read
);
  localparam integer LAG_BITS = $clog2(MAX_LAG + 1);
  localparam integer TICK_BITS = $clog2(INTERVAL);
  localparam integer LAST_TICK_BUT_ONE = INTERVAL - 2;
  localparam [TICK_BITS-1:0] READ_TICKS = 3;

  reg [1:0] banks_waiting;
  reg [TICK_BITS-1:0] tick;
  reg sweeping, result_owed, lag_ends;

  wire may_begin = banks_waiting != 0 && !result_owed;
  wire finishes = lag_ends && late == MAX_LAG[LAG_BITS-1:0];

  always @(posedge clk) begin
    banks_waiting <= banks_waiting + {1'b0, bank_filled} - {1'b0, may_begin};
    begins        <= may_begin;
    bank_freed    <= finishes;
    tick          <= sweeping && !lag_ends ? tick + 1'b1 : 0;
    lag_ready     <= tick == READ_TICKS;
    lag_ends      <= tick == LAST_TICK_BUT_ONE[TICK_BITS-1:0];
    overlap       <= WINDOW[PAIR_BITS-1:0] - {{(PAIR_BITS - LAG_BITS) {1'b0}}, late | early};

    if (may_begin) result_owed <= 1;
    if (result_taken) result_owed <= 0;

    if (begins) begin
      sweeping <= 1;
      early    <= MAX_LAG[LAG_BITS-1:0];
      late     <= 0;
    end else if (finishes) begin
      sweeping <= 0;
      bank     <= !bank;
    end else if (lag_ends) begin
      if (early != 0) early <= early - 1'b1;
      else late <= late + 1'b1;
    end

    if (rst) begin
      {banks_waiting, bank, bank_freed, result_owed} <= 0;
      {begins, sweeping, tick, lag_ready, lag_ends} <= 0;
    end
  end
endmodule

`default_nettype wire
