// The sum and the sum of squares of one stream, over a window less some samples at either end.
// Running sums are kept near both ends of the window; any overlap is the difference of two.
`timescale 1ns / 1ps
`default_nettype none

module sagnac_moments #(
    parameter integer SAMPLE_WIDTH = 16,
    parameter integer SUM_BITS     = 30,
    parameter integer DOT_BITS     = 46,
    parameter integer WINDOW       = 10000,
    parameter integer MAX_LAG      = 128
) (
    input  wire                         clk,
    input  wire                         rst,
    input  wire                         strobe,      // never in two cycles running
    input  wire [     SAMPLE_WIDTH-1:0] sample,
    input  wire                         read_bank,
    input  wire [$clog2(MAX_LAG+1)-1:0] skip_first,
    input  wire [$clog2(MAX_LAG+1)-1:0] skip_last,
    output reg  [         SUM_BITS-1:0] sum,         // three cycles after the address
    output reg  [         DOT_BITS-1:0] squares
);
  localparam integer LAG_BITS = $clog2(MAX_LAG + 1);
  localparam integer INDEX_BITS = $clog2(WINDOW);
  localparam integer LAST_INDEX = WINDOW - 1;

  wire [2*SAMPLE_WIDTH-1:0] square;
  sagnac_product #(.WIDTH(SAMPLE_WIDTH)) squarer (
      .clk(clk), .a(sample), .b(sample), .product(square)
  );

  reg [2*SAMPLE_WIDTH-1:0] waiting;  // the sample keeps pace with its square
  reg [SAMPLE_WIDTH-1:0] term;
  reg [SUM_BITS-1:0] running_sum;
  reg [DOT_BITS-1:0] running_squares;
  reg [INDEX_BITS-1:0] index;
  reg [1:0] squaring;
  reg adding, added, closing, bank;

  always @(posedge clk) begin
    {term, waiting} <= {waiting, sample};
    {added, adding, squaring} <= {adding, squaring, strobe};
    closing <= adding && index == LAST_INDEX[INDEX_BITS-1:0];

    if (adding) begin
      running_sum     <= running_sum + {{(SUM_BITS - SAMPLE_WIDTH) {term[SAMPLE_WIDTH-1]}}, term};
      running_squares <= running_squares + {{(DOT_BITS - 2 * SAMPLE_WIDTH) {1'b0}}, square};
    end
    if (added) index <= index + 1'b1;
    if (closing) bank <= !bank;
    if (rst || closing) {running_sum, running_squares, index} <= 0;
    if (rst) {squaring, adding, added, closing, bank} <= 0;
  end

  wire [SUM_BITS-1:0] head_sum, tail_sum;
  wire [DOT_BITS-1:0] head_squares, tail_squares;
  wire [LAG_BITS-1:0] to_come = LAST_INDEX[LAG_BITS-1:0] - index[LAG_BITS-1:0];

  // Word n holds the sums of the first n samples.
  sagnac_memory #(.WIDTH(SUM_BITS + DOT_BITS), .ADDRESS_BITS(LAG_BITS + 1)) head (
      .clk(clk), .write(adding && index <= MAX_LAG[INDEX_BITS-1:0]),
      .write_address({bank, index[LAG_BITS-1:0]}), .write_data({running_sum, running_squares}),
      .read_address({read_bank, skip_first}), .read_data({head_sum, head_squares})
  );
  // Word n holds the sums of all but the last n. The address wraps, and the last writes stay.
  sagnac_memory #(.WIDTH(SUM_BITS + DOT_BITS), .ADDRESS_BITS(LAG_BITS + 1)) tail (
      .clk(clk), .write(added),
      .write_address({bank, to_come}), .write_data({running_sum, running_squares}),
      .read_address({read_bank, skip_last}), .read_data({tail_sum, tail_squares})
  );

  always @(posedge clk) begin
    sum     <= tail_sum - head_sum;
    squares <= tail_squares - head_squares;
  end
endmodule

`default_nettype wire
