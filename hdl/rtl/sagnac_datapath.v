// The correlator's stages and their widths. x is the Sagnac stream and y the phi-OTDR stream.
//
// While one window's sums build up in one bank of memory, the previous window's are swept out
// of the other, a lag at a time, through the normaliser and into the peak search.
`timescale 1ns / 1ps
`default_nettype none

module sagnac_datapath #(
    parameter integer SAMPLE_WIDTH = 16,
    parameter integer WINDOW       = 10000,
    parameter integer MAX_LAG      = 128,
    parameter integer LANES        = 10      // multipliers for each sign of lag
) (
    input  wire                    clk,
    input  wire                    rst,
    input  wire [            22:0] min_peak,
    input  wire [            22:0] max_rival,
    input  wire [SAMPLE_WIDTH-1:0] x_tdata,
    input  wire                    x_tvalid,
    output wire                    x_tready,
    input  wire [SAMPLE_WIDTH-1:0] y_tdata,
    input  wire                    y_tvalid,
    output wire                    y_tready,
    output wire [           127:0] result_tdata,
    output wire                    result_tvalid,
    input  wire                    result_tready
);
  // Cycles in a slot, the time given to one sample pair: a lane serves one lag in each.
  localparam integer PASSES = (MAX_LAG + LANES) / LANES;
  localparam integer LAG_BITS = $clog2(MAX_LAG + 1);

  // Each width holds the worst case, a whole window at full scale, so nothing can overflow.
  localparam integer PAIR_BITS = 1 + $clog2(WINDOW);
  localparam integer SUM_BITS = SAMPLE_WIDTH + $clog2(WINDOW);
  localparam integer DOT_BITS = 2 * SAMPLE_WIDTH + $clog2(WINDOW);
  localparam integer SPREAD_BITS = 2 * (SUM_BITS - 1);  // n * sum(x * x) - sum(x) ** 2, unsigned

  // Cycles between lags in the sweep: one more than the longest bit-serial stage takes.
  localparam integer INTERVAL = (SPREAD_BITS > 23 ? SPREAD_BITS : 23) + 1;

  wire [SAMPLE_WIDTH-1:0] x_held, y_held, x, y;
  wire x_full, y_full, take, strobe, valid, first, last, bank_freed;

  sagnac_input #(.WIDTH(SAMPLE_WIDTH)) x_input (
      .clk(clk), .rst(rst), .tdata(x_tdata), .tvalid(x_tvalid), .tready(x_tready),
      .sample(x_held), .full(x_full), .take(take)
  );
  sagnac_input #(.WIDTH(SAMPLE_WIDTH)) y_input (
      .clk(clk), .rst(rst), .tdata(y_tdata), .tvalid(y_tvalid), .tready(y_tready),
      .sample(y_held), .full(y_full), .take(take)
  );
  sagnac_framer #(.WIDTH(2 * SAMPLE_WIDTH), .WINDOW(WINDOW), .PASSES(PASSES)) framer (
      .clk(clk), .rst(rst), .offer({x_held, y_held}), .offered(x_full && y_full), .take(take),
      .bank_freed(bank_freed),
      .pair({x, y}), .strobe(strobe), .valid(valid), .first(first), .last(last)
  );

  wire bank, late_stored, early_stored;
  wire [LAG_BITS-1:0] late, early;  // how far y is behind or ahead of x; one of them is zero
  wire [DOT_BITS-1:0] late_dot, early_dot, x_squares, y_squares;
  wire [SUM_BITS-1:0] x_sum, y_sum;
  wire [PAIR_BITS-1:0] overlap;

  sagnac_lag_array #(
      .SAMPLE_WIDTH(SAMPLE_WIDTH), .DOT_BITS(DOT_BITS), .MAX_LAG(MAX_LAG), .LANES(LANES),
      .PASSES(PASSES)
  ) late_lags (
      .clk(clk), .rst(rst), .valid(valid), .first(first), .last(last), .prompt(y), .delayed(x),
      .stored(late_stored), .read_bank(bank), .read_lag(late), .dot(late_dot)
  );
  sagnac_lag_array #(
      .SAMPLE_WIDTH(SAMPLE_WIDTH), .DOT_BITS(DOT_BITS), .MAX_LAG(MAX_LAG), .LANES(LANES),
      .PASSES(PASSES)
  ) early_lags (
      .clk(clk), .rst(rst), .valid(valid), .first(first), .last(last), .prompt(x), .delayed(y),
      .stored(early_stored), .read_bank(bank), .read_lag(early), .dot(early_dot)
  );
  sagnac_moments #(
      .SAMPLE_WIDTH(SAMPLE_WIDTH), .SUM_BITS(SUM_BITS), .DOT_BITS(DOT_BITS), .WINDOW(WINDOW),
      .MAX_LAG(MAX_LAG)
  ) x_moments (
      .clk(clk), .rst(rst), .strobe(strobe), .sample(x),
      .read_bank(bank), .skip_first(early), .skip_last(late), .sum(x_sum), .squares(x_squares)
  );
  sagnac_moments #(
      .SAMPLE_WIDTH(SAMPLE_WIDTH), .SUM_BITS(SUM_BITS), .DOT_BITS(DOT_BITS), .WINDOW(WINDOW),
      .MAX_LAG(MAX_LAG)
  ) y_moments (
      .clk(clk), .rst(rst), .strobe(strobe), .sample(y),
      .read_bank(bank), .skip_first(late), .skip_last(early), .sum(y_sum), .squares(y_squares)
  );

  wire sweep_begins, lag_ready, scored, searched;
  wire [23:0] score, peak, below, above;
  wire [22:0] rival;
  wire [15:0] lag;
  reg [DOT_BITS-1:0] dot;

  always @(posedge clk) dot <= early == 0 ? late_dot : early_dot;

  sagnac_sweep #(
      .WINDOW(WINDOW), .MAX_LAG(MAX_LAG), .PAIR_BITS(PAIR_BITS), .INTERVAL(INTERVAL)
  ) sweep (
      .clk(clk), .rst(rst), .bank_filled(late_stored && early_stored), .bank_freed(bank_freed),
      .result_taken(result_tvalid && result_tready), .begins(sweep_begins),
      .bank(bank), .late(late), .early(early), .overlap(overlap), .lag_ready(lag_ready)
  );
  sagnac_normaliser #(
      .SUM_BITS(SUM_BITS), .DOT_BITS(DOT_BITS), .SPREAD_BITS(SPREAD_BITS)
  ) normaliser (
      .clk(clk), .rst(rst), .start(lag_ready),
      .overlap({{(SUM_BITS - PAIR_BITS) {1'b0}}, overlap}), .dot(dot),
      .x_sum(x_sum), .x_squares(x_squares), .y_sum(y_sum), .y_squares(y_squares),
      .done(scored), .score(score)
  );
  sagnac_peak_search #(.MAX_LAG(MAX_LAG)) peak_search (
      .clk(clk), .rst(rst), .clear(sweep_begins), .scored(scored), .score(score),
      .done(searched), .lag(lag), .peak(peak), .below(below), .above(above), .rival(rival)
  );
  sagnac_verdict #(.MAX_LAG(MAX_LAG)) verdict (
      .clk(clk), .rst(rst), .min_peak(min_peak), .max_rival(max_rival),
      .start(searched), .lag(lag), .peak(peak), .below(below), .above(above), .rival(rival),
      .tdata(result_tdata), .tvalid(result_tvalid), .tready(result_tready)
  );
endmodule

`default_nettype wire
