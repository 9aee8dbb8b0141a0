// Admits at most one sample pair a slot and marks the ends of each window.
// A window may not begin while both banks hold sums that are still to be swept.
`timescale 1ns / 1ps
`default_nettype none

module sagnac_framer #(
    parameter integer WIDTH  = 32,
    parameter integer WINDOW = 10000,
    parameter integer PASSES = 13
) (
    input  wire             clk,
    input  wire             rst,
    input  wire [WIDTH-1:0] offer,
    input  wire             offered,
    output wire             take,
    input  wire             bank_freed,
    output reg              strobe,      // in the first cycle of a valid slot
    output reg  [WIDTH-1:0] pair,        // this and the rest hold for the whole slot
    output reg              valid,
    output reg              first,
    output reg              last
);
  localparam integer INDEX_BITS = $clog2(WINDOW);
  localparam integer LAST_INDEX = WINDOW - 1;

  wire slot_ends;
  wire [$clog2(PASSES)-1:0] unused_pass;
  sagnac_slot_timer #(.PASSES(PASSES)) timer (
      .clk(clk), .rst(rst), .pass(unused_pass), .slot_ends(slot_ends)
  );

  reg [INDEX_BITS-1:0] index;
  reg [1:0] banks_in_use;
  reg opens, closes;  // of the next pair; they lag `index` by a cycle, which a slot allows

  assign take = slot_ends && offered && !(opens && banks_in_use == 2);

  always @(posedge clk) begin
    opens  <= index == 0;
    closes <= index == LAST_INDEX[INDEX_BITS-1:0];
    strobe <= take;
    if (slot_ends) {pair, valid, first, last} <= {offer, take, opens, closes};
    if (take) index <= closes ? 0 : index + 1'b1;
    banks_in_use <= banks_in_use + {1'b0, take && opens} - {1'b0, bank_freed};
    if (rst) {index, banks_in_use, strobe, valid} <= 0;
  end
endmodule

`default_nettype wire
