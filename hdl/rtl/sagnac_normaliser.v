// Turns one lag's sums into its correlation coefficient, with the means removed:
//
//     (n Sxy - Sx Sy) / sqrt((n Sxx - Sx Sx) (n Syy - Sy Sy))
//
// Only the root and the quotient round, both down. Four bit-serial stages each hold one lag, so
// the whole takes no multiplier block. The inputs must hold until the first stage is done.
`timescale 1ns / 1ps
`default_nettype none

module sagnac_normaliser #(
    parameter integer SUM_BITS    = 30,
    parameter integer DOT_BITS    = 46,
    parameter integer SPREAD_BITS = 58
) (
    input  wire                clk,
    input  wire                rst,
    input  wire                start,
    input  wire [SUM_BITS-1:0] overlap,
    input  wire [DOT_BITS-1:0] dot,
    input  wire [SUM_BITS-1:0] x_sum,
    input  wire [DOT_BITS-1:0] x_squares,
    input  wire [SUM_BITS-1:0] y_sum,
    input  wire [DOT_BITS-1:0] y_squares,
    output wire                done,
    output wire [        23:0] score       // sign, then magnitude with 22 fraction bits
);
  wire [2:0] centred;
  wire [SPREAD_BITS:0] covariance;
  wire [SPREAD_BITS-1:0] x_spread, y_spread;

  sagnac_centre #(.SUM_BITS(SUM_BITS), .DOT_BITS(DOT_BITS), .WIDTH(SPREAD_BITS + 1)) centre_xy (
      .clk(clk), .rst(rst), .start(start), .count(overlap), .dot(dot),
      .a_sum(x_sum), .b_sum(y_sum), .done(centred[0]), .centred(covariance)
  );
  sagnac_centre #(.SUM_BITS(SUM_BITS), .DOT_BITS(DOT_BITS), .WIDTH(SPREAD_BITS)) centre_xx (
      .clk(clk), .rst(rst), .start(start), .count(overlap), .dot(x_squares),
      .a_sum(x_sum), .b_sum(x_sum), .done(centred[1]), .centred(x_spread)
  );
  sagnac_centre #(.SUM_BITS(SUM_BITS), .DOT_BITS(DOT_BITS), .WIDTH(SPREAD_BITS)) centre_yy (
      .clk(clk), .rst(rst), .start(start), .count(overlap), .dot(y_squares),
      .a_sum(y_sum), .b_sum(y_sum), .done(centred[2]), .centred(y_spread)
  );

  // The covariance travels beside the denominator, shedding its sign on the way.
  reg [SPREAD_BITS:0] waiting;
  reg [SPREAD_BITS-1:0] numerator;
  reg all_centred, negative, dividing_negative;
  wire multiplied, rooted;
  wire [2*SPREAD_BITS-1:0] spreads;
  wire [SPREAD_BITS-1:0] denominator;

  always @(posedge clk) begin
    all_centred <= !rst && &centred;
    if (all_centred) waiting <= covariance;
    if (multiplied) begin
      negative  <= waiting[SPREAD_BITS];
      numerator <= waiting[SPREAD_BITS] ? -waiting[SPREAD_BITS-1:0] : waiting[SPREAD_BITS-1:0];
    end
    if (rooted) dividing_negative <= negative;
  end

  sagnac_serial_multiply #(.WIDTH(SPREAD_BITS)) multiply (
      .clk(clk), .rst(rst), .start(all_centred), .a(x_spread), .b(y_spread),
      .done(multiplied), .product(spreads)
  );
  sagnac_root #(.WIDTH(SPREAD_BITS)) square_root (
      .clk(clk), .rst(rst), .start(multiplied), .radicand(spreads),
      .done(rooted), .root(denominator)
  );
  sagnac_divide #(.WIDTH(SPREAD_BITS), .FRACTION_BITS(22)) divide (
      .clk(clk), .rst(rst), .start(rooted), .numerator(numerator), .denominator(denominator),
      .done(done), .quotient(score[22:0])
  );
  assign score[23] = dividing_negative;
endmodule

`default_nettype wire
