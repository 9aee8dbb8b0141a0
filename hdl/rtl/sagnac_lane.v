// One multiplier, shared in turn by PASSES consecutive lags.
//
// In pass p of a slot it adds prompt[t] * delayed[t - p] to sum p. It then hands the sample, and
// the oldest entry of its history, to the next lane, which so serves the next PASSES lags a slot
// later. A window's first sample clears history and sums as it goes by; its last emits the sums.
`timescale 1ns / 1ps
`default_nettype none

module sagnac_lane #(
    parameter integer SAMPLE_WIDTH = 16,
    parameter integer DOT_BITS     = 46,
    parameter integer PASSES       = 13
) (
    input  wire                    clk,
    input  wire                    rst,
    input  wire                    in_valid,
    input  wire                    in_first,
    input  wire                    in_last,
    input  wire [SAMPLE_WIDTH-1:0] in_prompt,
    input  wire [SAMPLE_WIDTH-1:0] in_delayed,
    output reg                     valid,
    output reg                     first,
    output reg                     last,
    output reg  [SAMPLE_WIDTH-1:0] prompt,
    output wire [SAMPLE_WIDTH-1:0] older,
    output reg                     emitted,
    output reg  [    DOT_BITS-1:0] total       // zero unless emitted, so that lanes can be ORed
);
  wire slot_ends;
  wire [$clog2(PASSES)-1:0] pass;
  sagnac_slot_timer #(.PASSES(PASSES)) timer (
      .clk(clk), .rst(rst), .pass(pass), .slot_ends(slot_ends)
  );

  reg [SAMPLE_WIDTH-1:0] history[0:PASSES-1];
  reg [SAMPLE_WIDTH-1:0] delayed;

  assign older = first ? 0 : history[pass];

  always @(posedge clk) begin
    if (valid) history[pass] <= delayed;
    delayed <= slot_ends ? in_delayed : older;
    if (slot_ends) {valid, first, last, prompt} <= {in_valid, in_first, in_last, in_prompt};
    if (rst) valid <= 0;
  end

  wire [2*SAMPLE_WIDTH-1:0] product;
  sagnac_product #(.WIDTH(SAMPLE_WIDTH)) multiplier (
      .clk(clk), .a(prompt), .b(delayed), .product(product)
  );

  // The pass and its marks follow the product: a sum is fetched one cycle before that arrives.
  reg [DOT_BITS-1:0] sums[0:PASSES-1];
  reg [DOT_BITS-1:0] partial;
  reg [$clog2(PASSES)-1:0] waiting_pass, fetching_pass, adding_pass;
  reg [2:0] adding, emitting;
  reg [1:0] clearing;

  wire [DOT_BITS-1:0] sum =
      partial + {{(DOT_BITS - 2 * SAMPLE_WIDTH) {product[2*SAMPLE_WIDTH-1]}}, product};

  always @(posedge clk) begin
    {adding_pass, fetching_pass, waiting_pass} <= {fetching_pass, waiting_pass, pass};
    clearing <= {clearing[0], first};
    adding   <= {adding[1:0], valid};
    {emitted, emitting} <= rst ? 0 : {emitting, valid && last};

    partial <= clearing[1] ? 0 : sums[fetching_pass];
    if (adding[2]) sums[adding_pass] <= sum;
    total <= emitting[2] ? sum : 0;
  end
endmodule

`default_nettype wire
